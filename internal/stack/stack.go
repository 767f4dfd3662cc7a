// Package stack spares new goroutines the cost of growing their stacks.
package stack

// Grow makes room for a JSON codec or a database driver. Call it first in a
// goroutine: the runtime adjusts every frame each time that it doubles a stack,
// so doing it once, with one frame, is several times cheaper.
func Grow() { reserve(-1) }

// reserve needs its whole frame on entry, but never touches it.
//
//go:noinline
func reserve(never int) byte {
	if never < 0 {
		return 0
	}
	var frame [5 << 10]byte
	frame[never]++
	return frame[never/2]
}
