package store

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/tenant"
)

// A question is a signal whose row is marked as one, and later holds its answer.
// So it is ordered, de-duplicated, handed over and pruned as a signal is.

// Ask stores a question, unless it is a duplicate, and returns its inbox row.
func (tx *Tx) Ask(s Signal) (int64, error) {
	const sameQuestion = `kind = 'signal' AND business_key = $2 AND process = $1 AND signal = $3 AND message_id = $4`
	// An answer stands, whatever has become of the instance and its version since.
	id, err := pg.Value[int64](tx, `SELECT id FROM {s}.process_inbox WHERE `+sameQuestion+` AND answer IS NOT NULL`, s.Process, s.Key, s.Name, s.ID)
	if !errors.Is(err, pg.ErrNotFound) {
		return id, err
	}
	if err := tx.checkAnswers(s); err != nil {
		return 0, err
	}
	if _, err := tx.Signal(s); err != nil {
		return 0, err
	}
	id, err = pg.Value[int64](tx, `
		WITH marked AS (UPDATE {s}.process_inbox SET question = true WHERE `+sameQuestion+` AND question IS NULL)
		SELECT id FROM {s}.process_inbox WHERE `+sameQuestion, s.Process, s.Key, s.Name, s.ID)
	if errors.Is(err, pg.ErrNotFound) {
		err = fmt.Errorf("question %q: an earlier copy has just failed: %w", s.Name, pg.ErrBusy)
	}
	return id, err
}

// checkAnswers refuses a question that the version of the live instance has no handler for.
func (tx *Tx) checkAnswers(s Signal) error {
	latest, err := pg.Get[struct {
		Number   int
		Finished bool
	}](tx, `
		SELECT process_version AS number, finished_at IS NOT NULL AS finished FROM {s}.process_instance
		WHERE business_key = $2 AND process = $1 ORDER BY generation DESC LIMIT 1`, s.Process, s.Key)
	if errors.Is(err, pg.ErrNotFound) {
		return instanceNotFound(s.Process, s.Key)
	}
	if err != nil || latest.Finished {
		return err
	}
	version, err := tx.Version(VersionID{s.Process, latest.Number})
	if err == nil && !version.Graph.Answers(s.Name) {
		err = fmt.Errorf("%w: %q is on version %d, which has no reply to question %q; it has replies to %q",
			machine.ErrRefused, tenant.Plain(s.Key), latest.Number, s.Name, version.Graph.Signals(true))
	}
	return err
}

// Answer reads the answer to the question in an inbox row. It returns nil if there
// may yet be one, and ErrFinished if the instance ended without giving one.
func (tx *Tx) Answer(message int64) (*machine.Answer, error) {
	defer tx.Unconfine()() // the caller has the row from Ask, and the successor may be of another process
	// A hand-over passes the question on. While it is in a mailbox, it has no instance.
	row, err := pg.Get[struct {
		Answer []byte
		Ended  string
	}](tx, `
		SELECT m.answer, coalesce((
			SELECT status FROM {s}.process_instance WHERE id = m.instance_id AND finished_at IS NOT NULL AND successor_id IS NULL), '') AS ended
		FROM {s}.process_inbox m WHERE m.id = $1`, message)
	switch {
	case errors.Is(err, pg.ErrNotFound):
		return nil, fmt.Errorf("%w, and has been deleted", ErrFinished)
	case err != nil:
		return nil, err
	case row.Answer == nil && row.Ended != "":
		return nil, fmt.Errorf("%w as %s", ErrFinished, row.Ended)
	case row.Answer == nil:
		return nil, nil
	}
	answer := &machine.Answer{Message: message}
	if err := json.Unmarshal(row.Answer, answer); err != nil {
		return nil, fmt.Errorf("%w: the answer in inbox row %d: %w", pg.ErrDamaged, message, err)
	}
	return answer, nil
}

// MessageID reads the id that a signal's sender gave it.
func (tx *Tx) MessageID(message int64) (string, error) {
	return pg.Value[string](tx, `SELECT coalesce(message_id, id::text) FROM {s}.process_inbox WHERE id = $1`, message)
}

func (tx *Tx) storeAnswers(writes []*Write) error {
	var ids []int64
	var answers []string
	for _, w := range writes {
		for _, answer := range w.Answers {
			data, err := json.Marshal(answer)
			if err != nil {
				return fmt.Errorf("%w: %w", pg.ErrUnstorable, err)
			}
			ids, answers = append(ids, answer.Message), append(answers, tx.SecretJSON(data))
		}
	}
	if len(ids) == 0 {
		return nil
	}
	_, err := tx.Exec(`
		UPDATE {s}.process_inbox m SET answer = a.answer::jsonb, question = true
		FROM unnest($1::bigint[], $2::text[]) AS a(id, answer) WHERE m.id = a.id`,
		pg.Ints(ids, func(id int64) int64 { return id }), pg.Strings(answers))
	return err
}
