package machine

import (
	"encoding/json"
	"slices"
	"strconv"

	"github.com/steptable/steptable/internal/text"
)

// Encode returns what json.Marshal would. Between two ordinary steps nearly
// every field is empty, and that state is written without reflection.
func (s *State) Encode() ([]byte, error) {
	if s.Depth != 0 || len(s.Undo)+len(s.Mail) > 0 || s.Paused || s.Stop != nil || s.End != nil || len(s.Tokens) != 1 || !s.Tokens[0].plain() {
		return json.Marshal(s)
	}
	t := s.Tokens[0]
	var room [256]byte
	out := appendNumber(room[:0], `{"runs":`, s.Runs)
	out = appendNumber(out, `,"seq":`, s.Seq)
	if s.Rested != 0 {
		out = appendNumber(out, `,"rested":`, s.Rested)
	}
	out = appendNumber(out, `,"tokens":[{"run":`, t.Run)
	out = text.AppendJSON(append(out, `,"node":`...), t.Node)
	out = appendNumber(out, `,"since":`, t.Since)
	out = appendNumber(out, `,"try":`, t.Try)
	return slices.Clone(append(out, `,"open":true}]}`...)), nil
}

// plain reports whether t is in the first attempt of a step at the top of its process.
func (t *Token) plain() bool {
	return t.Job == Job{Try: 1, Open: true} && t.Parent == 0 && t.Phase == Acting && len(t.Timers) == 0 && t.Via == "" && t.Trigger == "" &&
		t.Message == 0 && t.Won == 0 && t.Lost == 0 && t.Stop == nil && t.Undoing == nil && t.Brood == nil && t.Offer == nil
}

func appendNumber[N ~int | ~int64](out []byte, before string, n N) []byte {
	return strconv.AppendInt(append(out, before...), int64(n), 10)
}
