package payload

import "slices"

// added stands for an element that has no earlier form.
const added = -1

// maxPairs bounds the search for the elements that are most alike.
const maxPairs = 10_000

// align returns, for each element of now, the position in old of the element
// that it is or was changed from, or added.
func align(old, now []string) []int {
	from := slices.Repeat([]int{added}, len(now))
	if len(now) >= len(old) && !slices.ContainsFunc(old, func(e string) bool { _, ok := number(e); return !ok }) {
		// Equal numbers say nothing about which is which. Their places do.
		for i := range old {
			from[i] = i
		}
		return from
	}
	used := make([]bool, len(old))
	match := func(i, j int) { from[i], used[j] = j, true }
	front, back := 0, 0
	for shorter := min(len(old), len(now)); front < shorter && equal(old[front], now[front]); front++ {
		match(front, front)
	}
	for front+back < min(len(old), len(now)) && equal(old[len(old)-1-back], now[len(now)-1-back]) {
		back++
		match(len(now)-back, len(old)-back)
	}
	free := map[string][]int{}
	for j := front; j < len(old)-back; j++ {
		if len(old) == len(now) && equal(old[j], now[j]) {
			match(j, j)
		} else {
			key := normal(old[j], 0)
			free[key] = append(free[key], j)
		}
	}
	for i := front; i < len(now)-back && len(free) > 0; i++ {
		if key := normal(now[i], 0); from[i] == added && len(free[key]) > 0 {
			match(i, free[key][0])
			free[key] = free[key][1:]
		}
	}
	pairChanged(old, now, from, used)
	return from
}

// pairChanged matches each run of unmatched elements with the unmatched ones that stood in its place.
func pairChanged(old, now []string, from []int, used []bool) {
	for i := 0; i < len(now); i++ {
		if from[i] != added {
			continue
		}
		first, was := i, 0
		if i > 0 {
			was = from[i-1] + 1
		}
		for i < len(now) && from[i] == added {
			i++
		}
		end := was
		for end < len(old) && !used[end] {
			end++
		}
		for n, j := range mostAlike(old[was:end], now[first:i]) {
			if j != added {
				from[first+n], used[was+j] = was+j, true
			}
		}
	}
}

// mostAlike pairs elements in order, so that the pairs share as many members as they can.
func mostAlike(old, now []string) []int {
	from := slices.Repeat([]int{added}, len(now))
	if len(old) == len(now) || len(old)*len(now) > maxPairs {
		for i := range min(len(old), len(now)) {
			from[i] = i
		}
		return from
	}
	// best[i][j] is the highest score of now[i:] and old[j:].
	best := make([][]int, len(now)+1)
	for i := range best {
		best[i] = make([]int, len(old)+1)
	}
	for i := len(now) - 1; i >= 0; i-- {
		for j := len(old) - 1; j >= 0; j-- {
			best[i][j] = max(best[i+1][j], best[i][j+1], best[i+1][j+1]+likeness(old[j], now[i]))
		}
	}
	for i, j := 0, 0; i < len(now) && j < len(old); {
		switch best[i][j] {
		case best[i+1][j+1] + likeness(old[j], now[i]):
			from[i], i, j = j, i+1, j+1
		case best[i+1][j]:
			i++
		default:
			j++
		}
	}
	return from
}

func likeness(a, b string) int {
	score, other := 1, parseObject(b)
	for i, m := range parseObject(a).members {
		if equal(m.value, other.get(m.key, i)) {
			score += 2
		}
	}
	return score
}
