package machine

import "encoding/json"

// LogDecided is the outcome of an entry that records the evaluation of a decision.
const LogDecided = "DECIDED"

// Decided is a decision that an attempt evaluated.
type Decided struct {
	// Seq is that of its log entry.
	Seq     int
	Summary string
	// Facts is a JSON object, or nil.
	Facts json.RawMessage
}

// logDecided records decisions before the result that they led to.
func (m *machine) logDecided(t *Token, r Result) {
	// A patient poll must not fill the history, and a result in conflict is computed again.
	if r.Outcome == NotYet && t.Tried || r.Outcome == Conflicted {
		return
	}
	for _, d := range r.Decided {
		m.log(t, Entry{Outcome: LogDecided, Detail: d.Summary})
		if d.Seq = m.Seq; d.Facts != nil {
			m.effects.Decided = append(m.effects.Decided, d)
		}
	}
}
