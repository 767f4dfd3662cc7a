package tasks

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/google/uuid"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/payload"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/sealed"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/task"
	"github.com/steptable/steptable/internal/text"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

const (
	// DefaultFileBytes is the limit of a file field that sets none.
	DefaultFileBytes = 5 << 20
	// maxFiles is how many files one person can upload to an instance, or have waiting for one.
	maxFiles    = 100
	maxFileName = 200
)

// Content is a stored file. Its name and bytes are whatever somebody sent: serve it only as a download.
type Content struct {
	steps.File
	UploadedBy string
	Bytes      []byte
}

// Upload stores a file for the person's answer to a task. Put what it returns in the
// result's file field, where the field's own limits are checked. The file is deleted with the instance.
func (d *Desk) Upload(ctx context.Context, id, name string, content []byte) (steps.File, error) {
	workID, err := task.ParseID(id)
	if err != nil {
		return steps.File{}, err
	}
	return d.at(workID.InstanceID).upload(ctx, name, content, func(tx *store.Tx) (string, error) {
		s, err := d.open(tx, workID)
		if err != nil {
			return "", err
		}
		if _, err := s.SeatFor(d.person); err != nil {
			return "", fmt.Errorf("task %s: %w", id, err)
		}
		if !hasFileField(s.offer().Form) {
			return "", text.Invalid("the form of task %s takes no file", id)
		}
		return s.InstanceID, nil
	})
}

// UploadAhead stores a file for an instance that has yet to start. Unless
// [Desk.Attach] gives it to one within a day, the sweeper deletes it.
func (d *Desk) UploadAhead(ctx context.Context, name string, content []byte) (steps.File, error) {
	if err := d.store.NeedsOneSchema("a file that is uploaded ahead of its instance"); err != nil {
		return steps.File{}, err
	}
	return d.upload(ctx, name, content, func(tx *store.Tx) (string, error) { return "", tx.CheckKeys() })
}

// Attach gives an instance files that the person uploaded ahead. Call it in the transaction that starts the instance.
func (d *Desk) Attach(ctx context.Context, instanceID string, files ...steps.File) error {
	if _, err := task.ParseID(ID(instanceID, 1)); err != nil {
		return text.Invalid("%q is not an instance id, which is a UUID", text.Cut(instanceID, 64))
	}
	_, err := submit(ctx, d.at(instanceID), func(tx *store.Tx) (attached bool, _ error) {
		_, err := tx.Load(instanceID)
		defer tx.Unconfine()() // a waiting file is no tenant's yet
		for _, f := range files {
			if attached = false; err == nil && isFileID(f.ID) {
				attached, err = task.AttachFile(tx, f.ID, instanceID, d.person.ID)
			}
			if err == nil && !attached {
				err = fmt.Errorf("file %q: %w among those that %s has uploaded ahead; upload it again", text.Cut(f.Name, 64), pg.ErrNotFound, d.person.ID)
			}
		}
		return attached, err
	})
	return err
}

func (d *Desk) upload(ctx context.Context, name string, content []byte, instanceOf func(*store.Tx) (string, error)) (steps.File, error) {
	// The id is random, as knowing it is part of the right to read the file.
	f := task.File{ID: d.store.Stamp(uuid.NewString()), UploadedBy: d.person.ID, Name: cleanFileName(name), Size: int64(len(content))}
	switch {
	case len(content) == 0:
		return steps.File{}, text.Invalid("the file %q is empty", f.Name)
	case len(content) > graph.MaxFileBytes:
		return steps.File{}, fmt.Errorf("the file %q is %w: %d bytes, and the limit is %d", f.Name, payload.ErrTooLarge, len(content), graph.MaxFileBytes)
	}
	return submit(ctx, d, func(tx *store.Tx) (none steps.File, err error) {
		if f.InstanceID, err = instanceOf(tx); err != nil {
			return none, err
		}
		defer tx.Unconfine()()
		if n, err := task.CountFiles(tx, f.InstanceID, f.UploadedBy); err != nil {
			return none, err
		} else if n >= maxFiles {
			return none, fmt.Errorf("the upload is %w: %s has %d files here, which is the limit", payload.ErrTooLarge, f.UploadedBy, n)
		}
		return fileOf(f), task.StoreFile(tx, f, content)
	})
}

func fileOf(f task.File) steps.File { return steps.File{ID: f.ID, Name: f.Name, Size: f.Size} }

func isFileID(id string) bool { return len(id) == 36 && uuid.Validate(id) == nil }

// cleanFileName drops any folder, and the characters that can disguise an ending. A long name keeps its end.
func cleanFileName(name string) string {
	name = strings.ToValidUTF8(name[strings.LastIndexAny(name, `/\`)+1:], "_")
	letters := slices.DeleteFunc([]rune(name), func(r rune) bool { return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) })
	return cmp.Or(strings.Trim(string(letters[max(0, len(letters)-maxFileName):]), " ."), "file")
}

// File returns a file that the person uploaded, or that a task shows them in its payload or thread.
func (d *Desk) File(ctx context.Context, id, fileID string) (Content, error) {
	return readTask(ctx, d, id, func(s *subject) (Content, error) {
		f, err := d.findFile(s, fileID)
		if err != nil {
			return Content{}, err
		}
		return readContent(s.tx, f)
	})
}

// ReadFile returns a file to your own code, such as a step that passes it on. It checks nobody's right to it.
func ReadFile(ctx context.Context, engine *orchestrator.Engine, file steps.File) (Content, error) {
	if !isFileID(file.ID) {
		return Content{}, errNoFile(file.ID)
	}
	return store.InTx(ctx, sealed.Open(engine).Store.ForID(file.ID), pg.Read, func(tx *store.Tx) (Content, error) {
		f, err := task.ReadFile(tx, file.ID)
		if err != nil {
			return Content{}, fmt.Errorf("file %s: %w", file.ID, err)
		}
		return readContent(tx, f)
	})
}

func readContent(tx *store.Tx, f task.File) (Content, error) {
	content, err := task.ReadContent(tx, f.ID)
	return Content{fileOf(f), f.UploadedBy, content}, err
}

func errNoFile(id string) error { return fmt.Errorf("file %q: %w", text.Cut(id, 64), pg.ErrNotFound) }

// findFile returns ErrNotFound also for a file that the person may not read.
func (d *Desk) findFile(s *subject, id string) (task.File, error) {
	if !isFileID(id) {
		return task.File{}, errNoFile(id)
	}
	f, err := task.ReadFile(s.tx, id)
	if errors.Is(err, pg.ErrNotFound) {
		return f, errNoFile(id)
	}
	if err != nil || f.UploadedBy == d.person.ID && f.InstanceID == s.InstanceID {
		return f, err
	}
	own, err := d.ownTask(s)
	if err != nil {
		return f, err
	}
	shown, err := d.payloadAt(s, own)
	if err != nil || bytes.Contains(shown, []byte(f.ID)) {
		return f, err
	}
	thread, err := d.thread(s)
	if err != nil || slices.ContainsFunc(thread.Events, func(e Event) bool { return bytes.Contains(e.Result, []byte(f.ID)) }) {
		return f, err
	}
	return task.File{}, errNoFile(id)
}

// A fieldSchema is the part of a form that leads to its file fields.
type fieldSchema struct {
	Format     string                     `json:"format"`
	MaxBytes   int64                      `json:"x-max-bytes"`
	Accept     string                     `json:"x-accept"`
	Items      json.RawMessage            `json:"items"`
	Properties map[string]json.RawMessage `json:"properties"`
	Others     json.RawMessage            `json:"additionalProperties"`
}

func hasFileField(form json.RawMessage) bool { return bytes.Contains(form, []byte(`"file"`)) }

// checkFiles returns a result with each file as it is stored, whatever the sender says of it.
func (d *Desk) checkFiles(s *subject, result json.RawMessage) (json.RawMessage, error) {
	misfit := &FormError{Fields: map[string]string{}}
	result, err := eachFile(s.offer().Form, result, "", func(field fieldSchema, path string, given steps.File) (steps.File, error) {
		f, err := d.findFile(s, given.ID)
		if errors.Is(err, pg.ErrNotFound) {
			misfit.Fields[path] = "needs a file that has been uploaded"
			return given, nil
		}
		if problem := FileProblem(f.Name, f.Size, field.MaxBytes, field.Accept); problem != "" {
			misfit.Fields[path] = problem
		}
		return fileOf(f), err
	})
	if err == nil && len(misfit.Fields) > 0 {
		return nil, misfit
	}
	return result, err
}

// FileProblem says why a field with these limits does not take a file, in words
// that follow the field's name, or returns "". Zero limits are the defaults.
func FileProblem(name string, size, maxBytes int64, accept string) string {
	name = strings.ToLower(cleanFileName(name))
	switch limit := min(cmp.Or(maxBytes, DefaultFileBytes), graph.MaxFileBytes); {
	case size == 0:
		return "cannot be an empty file"
	case size > limit:
		return fmt.Sprintf("can have %d bytes at most, and this file has %d", limit, size)
	case accept != "" && !slices.ContainsFunc(strings.Split(strings.ToLower(accept), ","), func(ending string) bool { return strings.HasSuffix(name, strings.TrimSpace(ending)) }):
		return "must be a file that ends with " + strings.ReplaceAll(accept, ",", " or ")
	}
	return ""
}

// eachFile replaces the files of a value that fits its schema.
func eachFile(schema, value json.RawMessage, path string, replace func(fieldSchema, string, steps.File) (steps.File, error)) (_ json.RawMessage, err error) {
	var (
		field   fieldSchema
		given   steps.File
		items   []json.RawMessage
		members map[string]json.RawMessage
	)
	if !hasFileField(schema) {
		return value, nil
	}
	_ = json.Unmarshal(schema, &field) // a keyword of another type is left at its default
	inside := func(key string) string { return strings.TrimPrefix(path+"/"+key, "/") }
	switch {
	case field.Format == "file":
		_ = json.Unmarshal(value, &given) // without an id it is refused
		if given, err = replace(field, path, given); err != nil {
			return nil, err
		}
		return json.Marshal(given)
	case json.Unmarshal(value, &items) == nil:
		for i := range items {
			if items[i], err = eachFile(field.Items, items[i], inside(strconv.Itoa(i)), replace); err != nil {
				return nil, err
			}
		}
		return json.Marshal(items)
	case json.Unmarshal(value, &members) == nil:
		for key, member := range members {
			inner, named := field.Properties[key]
			if !named {
				inner = field.Others
			}
			if members[key], err = eachFile(inner, member, inside(key), replace); err != nil {
				return nil, err
			}
		}
		return json.Marshal(members)
	}
	return value, nil
}
