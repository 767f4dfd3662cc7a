package tasks

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/task"
	"github.com/steptable/steptable/steps"
)

// CheckAhead checks answers to a form that starts an instance, as [Desk.Complete] would for a task.
// It returns them as they are to be stored, and their files from [Desk.UploadAhead], for [Desk.Attach].
func (d *Desk) CheckAhead(ctx context.Context, form, answers json.RawMessage) (json.RawMessage, []steps.File, error) {
	type checked struct {
		answers json.RawMessage
		files   []steps.File
	}
	answers, err := encodeResult(answers, d.store.MaxPayload)
	if err == nil {
		answers, err = fit(form, answers)
	}
	if err != nil {
		return nil, nil, err
	}
	c, err := read(ctx, d, func(tx *store.Tx) (c checked, err error) {
		defer tx.Unconfine()() // a waiting file is no tenant's yet
		misfit := &FormError{Fields: map[string]string{}}
		c.answers, err = eachFile(form, answers, "", func(field fieldSchema, path string, given steps.File) (_ steps.File, err error) {
			var f task.File
			if isFileID(given.ID) {
				f, err = task.ReadFile(tx.ForID(given.ID), given.ID)
			}
			if err != nil && !errors.Is(err, pg.ErrNotFound) {
				return given, err
			}
			if f.UploadedBy != d.person.ID || f.InstanceID != "" {
				misfit.Fields[path] = "needs a file that has been uploaded"
			} else if problem := FileProblem(f.Name, f.Size, field.MaxBytes, field.Accept); problem != "" {
				misfit.Fields[path] = problem
			}
			c.files = append(c.files, fileOf(f))
			return fileOf(f), nil
		})
		if err == nil && len(misfit.Fields) > 0 {
			err = misfit
		}
		return c, err
	})
	return c.answers, c.files, err
}
