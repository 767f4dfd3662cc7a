package orchestrator

import (
	"cmp"
	"context"
	"encoding/base64"
	"slices"
	"strings"
	"time"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/store/search"
	"github.com/steptable/steptable/internal/text"
)

const (
	defaultPage = 50
	maxPage     = 1000
	maxCount    = 10_000
)

// Filter selects the instances that match all its fields. A zero field matches any.
// docs/repairs.md says which filters an index answers.
type Filter struct {
	// Key is a whole business key, and KeyPrefix the start of one. Letter case
	// and spaces around them are ignored.
	Key       string `json:"key,omitempty"`
	KeyPrefix string `json:"key_prefix,omitempty"`
	Tenant    string `json:"tenant,omitempty"`
	Process   string `json:"process,omitempty"`
	Version   int    `json:"version,omitempty"`
	// Statuses matches any one of these.
	Statuses []Status `json:"statuses,omitempty"`
	// Live leaves out the instances that have ended.
	Live bool `json:"live,omitempty"`
	// Step and LastError are compared with the whole of Instance.CurrentStep and Instance.LastError.
	Step      string `json:"step,omitempty"`
	LastError string `json:"last_error,omitempty"`
	// StepContains is a part of the current step's title, or its whole ID, and
	// ErrorContains a part of Instance.LastError. Letter case is ignored.
	StepContains  string `json:"step_contains,omitempty"`
	ErrorContains string `json:"error_contains,omitempty"`
	ParentID      string `json:"parent_id,omitempty"`
	// CreatedFrom is inclusive and CreatedBefore is not.
	CreatedFrom   time.Time `json:"created_from,omitzero"`
	CreatedBefore time.Time `json:"created_before,omitzero"`
	// LabelValue is a whole value of the label LabelName or, if that is empty, of
	// any label. Letter case and spaces around it are ignored.
	LabelName  string `json:"label_name,omitempty"`
	LabelValue string `json:"label_value,omitempty"`
	// PayloadField is a path with dots, such as "customer.email" or "items.0.sku".
	// Its value, as text and without a string's quotes, must be PayloadValue.
	PayloadField string `json:"payload_field,omitempty"`
	PayloadValue string `json:"payload_value,omitempty"`
}

// Page is one part of a list.
type Page struct {
	// Instances have no payloads.
	Instances []Instance `json:"instances"`
	// Next continues the list. It is empty at the end.
	Next string `json:"next,omitempty"`
	// Partial says that the search stopped before it had filled the page, to
	// spare the database. The page may even be empty; Next searches further.
	Partial bool `json:"partial,omitempty"`
}

// List returns the instances that match, newest first; with a KeyPrefix, by
// key; and with a ParentID, in the order of their items. after is "" or the
// Next of a page of the same filter. limit is at most 1,000, or 0 for 50.
func (e *Engine) List(ctx context.Context, filter Filter, after string, limit int) (Page, error) {
	f, err := filter.checked()
	if err != nil {
		return Page{}, err
	}
	if limit < 0 || limit > maxPage {
		return Page{}, text.Invalid("a page holds from 1 to %d instances, not %d", maxPage, limit)
	}
	cursor, err := decodeCursor(after)
	if err != nil {
		return Page{}, err
	}
	page, err := store.InTx(filter.confine(ctx), e.store, pg.Read, func(tx *store.Tx) (Page, error) {
		found, err := search.Instances(tx, f, cursor, cmp.Or(limit, defaultPage))
		if err != nil {
			return Page{}, err
		}
		records, err := search.Records(tx, found.IDs)
		page := Page{Instances: make([]Instance, len(records)), Partial: found.Partial}
		for i, record := range records {
			page.Instances[i] = instanceOf(record)
		}
		page.Next = base64.RawURLEncoding.EncodeToString([]byte(found.Next.ID + found.Next.Place))
		return page, err
	})
	if after == "" && beyondEncoding(err) {
		return Page{Instances: []Instance{}}, nil
	}
	if after != "" && pg.Unstorable(err) {
		return Page{}, errBadCursor
	}
	return page, err
}

// beyondEncoding reports whether a filter has a character that the database cannot store, so that nothing matches it.
func beyondEncoding(err error) bool { return pg.SQLState(err) == "22P05" }

var errBadCursor = text.Invalid("the cursor is not the Next of a page of this filter; start again from the first page")

func decodeCursor(after string) (search.Cursor, error) {
	const idLength = len(store.FirstID)
	if after == "" {
		return search.Cursor{}, nil
	}
	data, err := base64.RawURLEncoding.DecodeString(text.Cut(after, 2048))
	if err != nil || len(data) < idLength || checkID(string(data[:idLength])) != nil {
		return search.Cursor{}, errBadCursor
	}
	return search.Cursor{ID: string(data[:idLength]), Place: string(data[idLength:])}, nil
}

// Count is how many instances match a filter.
type Count struct {
	N int `json:"n"`
	// AtLeast says that counting stopped early, and there may be more.
	AtLeast bool `json:"at_least,omitempty"`
}

// Count counts the instances that match, up to 10,000. Like [Engine.List], it stops a long search early.
func (e *Engine) Count(ctx context.Context, filter Filter) (Count, error) {
	f, err := filter.checked()
	if err != nil {
		return Count{}, err
	}
	count, err := store.InTx(filter.confine(ctx), e.store, pg.Read, func(tx *store.Tx) (count Count, err error) {
		count.N, count.AtLeast, err = search.Count(tx, f, maxCount)
		return count, err
	})
	if beyondEncoding(err) {
		return Count{}, nil
	}
	return count, err
}

var allStatuses = []Status{StatusPaused, StatusFailed, StatusCompensating, StatusRunning, StatusWaiting, StatusDone, StatusCompensated, StatusCancelled}

// confine applies the filter's tenant.
func (f Filter) confine(ctx context.Context) context.Context {
	if f.Tenant == "" {
		return ctx
	}
	return Confine(ctx, Scope{Tenants: []string{f.Tenant}})
}

func (f Filter) checked() (search.Filter, error) {
	checked := search.Filter{
		KeyPrefix: text.TrimPasted(f.KeyPrefix), Process: f.Process, Version: f.Version, Step: f.Step, LastError: f.LastError,
		ParentID: f.ParentID, PayloadValue: f.PayloadValue, StepContains: f.StepContains, ErrorContains: f.ErrorContains,
	}
	if f.LabelName != "" || f.LabelValue != "" {
		checked.LabelName, checked.LabelValue = f.LabelName, text.TrimPasted(f.LabelValue)
		if err := cmp.Or(checkLabelValue(checked.LabelValue), text.CheckName("the label's name", cmp.Or(f.LabelName, "any"))); err != nil {
			return checked, err
		}
	}
	key := text.TrimPasted(f.Key)
	for _, field := range []struct{ what, given, used string }{
		{"the business key", f.Key, key}, {"the key prefix", f.KeyPrefix, checked.KeyPrefix},
		{"the process name", f.Process, f.Process}, {"the tenant's name", f.Tenant, f.Tenant}, {"the step", f.Step, f.Step}, {"the payload field", f.PayloadField, f.PayloadField},
	} {
		if field.given != "" && text.NameFault(field.used) != "" {
			return checked, text.CheckName(field.what, field.used)
		}
	}
	switch {
	case f.ParentID != "" && checkID(f.ParentID) != nil:
		return checked, checkID(f.ParentID)
	case f.Version < 0:
		return checked, text.Invalid("version %d does not exist; the first is 1", f.Version)
	case f.PayloadField == "" && f.PayloadValue != "":
		return checked, text.Invalid("a payload value needs the field that it is in")
	case slices.ContainsFunc([]string{f.LastError, f.PayloadValue, f.StepContains, f.ErrorContains}, func(s string) bool { return text.Clean(s) != s }):
		return checked, text.Invalid("a step, error or payload value to search for must be UTF-8 without NUL, of at most %d bytes", text.MaxDetail)
	}
	if key != "" {
		checked.Keys = []string{key}
		if key != f.Key && text.NameFault(f.Key) == "" {
			checked.Keys = append(checked.Keys, f.Key) // the spaces may be part of it
		}
	}
	if f.PayloadField != "" {
		checked.PayloadPath = strings.Split(f.PayloadField, ".")
	}
	if !f.CreatedFrom.IsZero() {
		checked.CreatedFrom = machine.TimeOf(f.CreatedFrom)
	}
	if !f.CreatedBefore.IsZero() {
		checked.CreatedTill = machine.TimeOf(f.CreatedBefore)
	}
	var err error
	checked.Statuses, err = f.statuses()
	return checked, err
}

// statuses lists the statuses that can match, or none if all can.
func (f Filter) statuses() ([]string, error) {
	for _, status := range f.Statuses {
		if !slices.Contains(allStatuses, status) {
			return nil, text.Invalid("%q is not a status; choose from %s", text.Cut(string(status), 64), allStatuses)
		}
	}
	// Only a live instance has a step or an error.
	live := f.Live || f.Step != "" || f.LastError != "" || f.StepContains != "" || f.ErrorContains != ""
	if !live && len(f.Statuses) == 0 {
		return nil, nil
	}
	var names []string
	for _, status := range allStatuses {
		if (len(f.Statuses) == 0 || slices.Contains(f.Statuses, status)) && (!live || !status.Final()) {
			names = append(names, string(status))
		}
	}
	if len(names) == 0 {
		return []string{"none"}, nil
	}
	return names, nil
}
