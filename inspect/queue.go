package inspect

import (
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/orchestrator"
)

// Queue is an instance's place in its queue.
type Queue struct {
	Name string `json:"name"`
	// Waiting says that its turn has not come. Head is then the instance that has the
	// turn, and Ahead the last to run before this one, if the caller may see them.
	Waiting bool   `json:"waiting,omitempty"`
	Head    *Brief `json:"head,omitempty"`
	Ahead   *Brief `json:"ahead,omitempty"`
}

// queueOf returns nil for an instance that was started in no queue.
func queueOf(tx *store.Tx, i *store.Instance) (*Queue, error) {
	if i.State.Queue == "" {
		return nil, nil
	}
	q := &Queue{Name: i.State.Queue, Waiting: i.State.AwaitsTurn()}
	if !q.Waiting {
		return q, nil
	}
	neighbours, err := tx.Neighbours(i.ID)
	if err == nil {
		q.Head, err = relative(tx, neighbours.Head)
	}
	if err == nil {
		q.Ahead, err = relative(tx, neighbours.Ahead)
	}
	return q, err
}

// explain says whom a waiting instance is behind, and what a person can do about that.
func (q *Queue) explain() (explanation, advice string) {
	explanation = "Waiting for its turn in queue " + quoted(q.Name)
	if q.Ahead != nil {
		explanation += ", behind " + quoted(q.Ahead.BusinessKey)
	}
	if q.Head == nil {
		return explanation, ""
	}
	head := quoted(q.Head.BusinessKey)
	if q.Ahead == nil || q.Ahead.ID != q.Head.ID {
		explanation += "; " + head + " has the turn"
	}
	switch q.Head.Status {
	case orchestrator.StatusFailed:
		explanation, advice = explanation+", and that one is parked", "Retry, skip or cancel "+head+", which holds up the queue."
	case orchestrator.StatusPaused:
		explanation, advice = explanation+", and that one is paused", "Resume or cancel "+head+", which holds up the queue."
	}
	return explanation, advice
}
