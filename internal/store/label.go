package store

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/payload"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/text"
)

// labelsPerStatement bounds the instances whose labels one statement stores.
const labelsPerStatement = 1000

// label is one value of one label.
type label struct{ name, value string }

// labelled is an instance with all its labels.
type labelled struct {
	id     string
	labels []label
}

// labelsOf returns the labels of a payload, sorted.
func labelsOf(rules []graph.Label, data json.RawMessage) []label {
	var all []label
	for _, rule := range rules {
		for _, value := range payload.ValuesAt(data, rule.Path) {
			if value = text.TrimPasted(value); value != "" {
				all = append(all, label{rule.Name, value})
			}
		}
	}
	slices.SortFunc(all, func(a, b label) int { return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.value, b.value)) })
	return slices.Compact(all)
}

// indexed is what the tables hold for a label's value, first as it is written
// now. Every value that is stored or looked for passes through here.
func indexed(d Digester, value string) []string {
	if len(value) > text.MaxName {
		value = fmt.Sprintf("\x03%x", sha256.Sum256([]byte(value)))
	}
	return d.Spellings(value)
}

// terms is indexed for search, which ignores letter case.
func terms(d Digester, value string) []string { return indexed(d, strings.ToLower(value)) }

// LabelTerms returns what process_label.term may hold for a value.
func (tx *Tx) LabelTerms(value string) ([]string, error) {
	d, err := tx.Digester()
	return terms(d, value), err
}

// planLabels notes the labels of a write whose payload has changed them.
func (w *Write) planLabels() {
	if rules := w.After.State.LabelsOn(w.After.Graph); len(rules) > 0 && w.payloadChanged {
		w.labels = labelsOf(rules, w.After.Payload)
		w.relabels = !slices.Equal(w.labels, labelsOf(rules, w.Before.Payload))
	}
}

// Relabel has the write store all the instance's labels, as when its rules have changed. It needs the payload.
func (w *Write) Relabel() {
	w.labels, w.relabels = labelsOf(w.After.State.LabelsOn(w.After.Graph), w.After.Payload), true
}

func (tx *Tx) storeLabels(writes []*Write) error {
	var changed []labelled
	for _, w := range writes {
		if w.relabels {
			changed = append(changed, labelled{w.After.ID, w.labels})
		}
	}
	return tx.setLabels(changed)
}

// labelStarted labels new instances, given by their ids.
func (tx *Tx) labelStarted(g *graph.Graph, ids []string, starts []Start) error {
	if len(g.Labels) == 0 {
		return nil
	}
	done := 0
	for batch, err := range startBatches(starts) {
		if err != nil {
			return err
		}
		var some []labelled
		for i, start := range batch {
			if labels := labelsOf(g.Labels, start.Payload); len(labels) > 0 {
				some = append(some, labelled{ids[done+i], labels})
			}
		}
		if err := tx.setLabels(some); err != nil {
			return err
		}
		done += len(batch)
	}
	return nil
}

// setLabelsSQL returns the added values that signals wait for.
const setLabelsSQL = `
WITH removed AS (` + removeLabelsSQL + `
), added AS (` + addLabelsSQL + `
)
SELECT DISTINCT value FROM added a WHERE EXISTS (SELECT FROM {s}.process_label_signal WHERE digest = a.value AND check_at IS NOT NULL OFFSET 0)`

const removeLabelsSQL = `
	DELETE FROM {s}.process_label l USING (
		SELECT instance_id, name, value FROM {s}.process_label WHERE instance_id = ANY($5::uuid[])
		EXCEPT SELECT id, name COLLATE "C", value COLLATE "C" FROM ` + wantedLabelsSQL + `
	) old WHERE l.instance_id = old.instance_id AND l.name = old.name AND l.value = old.value`

const addLabelsSQL = `
	INSERT INTO {s}.process_label (instance_id, since, name, value, term) SELECT id, {now}, name, value, term FROM ` + wantedLabelsSQL + ` WHERE ` + pg.OnNodeSQL + `
	ON CONFLICT (instance_id, name, value) DO NOTHING RETURNING value`

const wantedLabelsSQL = `unnest($1::uuid[], $2::text[], $3::text[], $4::text[]) AS w(id, name, value, term)`

// replaceLabels runs setLabelsSQL, on Citus in its parts. There it returns all the added values.
func (tx *Tx) replaceLabels(args ...any) ([]string, error) {
	if !tx.OnCitus() {
		return pg.Column[string](tx, setLabelsSQL, args...)
	}
	if _, err := tx.Exec(removeLabelsSQL, args...); err != nil {
		return nil, err
	}
	return pg.Column[string](tx, addLabelsSQL, args[:4]...)
}

// setLabels replaces the labels of instances that this transaction has locked
// or made, and gives them the signals that were kept for the new ones.
func (tx *Tx) setLabels(instances []labelled) error {
	if len(instances) == 0 {
		return nil
	}
	defer tx.Unconfine()()
	d, err := tx.Digester()
	if err != nil {
		return err
	}
	for some := range slices.Chunk(instances, labelsPerStatement) {
		var ids, names, values, folded []string
		for _, i := range some {
			for _, l := range i.labels {
				ids, names = append(ids, i.id), append(names, l.name)
				values, folded = append(values, indexed(d, l.value)[0]), append(folded, terms(d, l.value)[0])
			}
		}
		awaited, err := tx.replaceLabels(pg.Strings(ids), pg.Strings(names), pg.Strings(values), pg.Strings(folded), pg.Texts(some, func(i labelled) string { return i.id }))
		if err == nil {
			_, err = tx.matchSignals(awaited)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Relabelled is what one call of Relabel did.
type Relabelled struct {
	// Busy are the instances that somebody else held, and Unreadable those that cannot be labelled.
	Busy, Unreadable []string
}

// Relabel labels instances by rules, from now on too.
func (tx *Tx) Relabel(ids []string, rules []graph.Label) (Relabelled, error) {
	var result Relabelled
	locked, err := tx.lock(ids, true)
	if err != nil {
		return result, err
	}
	var (
		settled []labelled
		writes  []*Write
		got     = map[string]bool{}
	)
	for _, l := range locked {
		got[l.ID] = true
		err := l.LoadPayload()
		switch {
		case err != nil:
		case l.Status.Final() && len(l.State.Undo) == 0: // its payload will never change again
			settled = append(settled, labelled{l.ID, labelsOf(rules, l.Payload)})
		case l.Unreadable != nil || l.Status == machine.StatusFailed && l.State.Summarize(l.Graph, tx.Store.Clock.Now()).Status != machine.StatusFailed:
			err = pg.ErrDamaged // any write would set a row that was set aside running again
		case slices.Equal(l.State.LabelsOn(l.Graph), rules):
			settled = append(settled, labelled{l.ID, labelsOf(rules, l.Payload)})
		default:
			var w *Write
			if w, err = l.Plan(machine.Relabel{Labels: rules}); err == nil {
				w.Relabel()
				writes = append(writes, w)
			}
		}
		if pg.SQLState(err) != "" {
			return result, err
		} else if err != nil {
			result.Unreadable = append(result.Unreadable, l.ID)
		}
	}
	if len(writes) > 0 {
		if _, err := tx.Write(writes...); err != nil {
			return result, err
		}
	}
	if err := tx.setLabels(settled); err != nil {
		return result, err
	}
	missed := slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return got[id] })
	if len(missed) > 0 {
		result.Busy, err = pg.Column[string](tx, `SELECT id FROM {s}.process_instance WHERE id = ANY($1::uuid[])`, pg.Strings(missed))
	}
	return result, err
}
