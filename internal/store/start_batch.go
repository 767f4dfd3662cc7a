package store

import "iter"

const (
	// One insert takes up to this many starts, and ends with the one whose payload passes startBatchBytes.
	startBatchRows  = 1000
	startBatchBytes = 4 << 20
)

// startBatches yields the starts in order, with their payloads. A batch is valid until the next.
func startBatches(starts []Start) iter.Seq2[[]Start, error] {
	return func(yield func([]Start, error) bool) {
		batch, size := make([]Start, 0, min(len(starts), startBatchRows)), 0
		for i, start := range starts {
			if start.Encode != nil {
				var err error
				if start.Payload, err = start.Encode(); err != nil {
					yield(nil, err)
					return
				}
			}
			batch, size = append(batch, start), size+len(start.Payload)
			if len(batch) < startBatchRows && size < startBatchBytes && i < len(starts)-1 {
				continue
			}
			if !yield(batch, nil) {
				return
			}
			clear(batch)
			batch, size = batch[:0], 0
		}
	}
}
