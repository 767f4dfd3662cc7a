package form

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"strconv"
	"strings"

	"github.com/steptable/steptable/admin/internal/web"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/tasks"
)

// Upload stores a file, as tasks.Desk.Upload does.
type Upload func(name string, content []byte) (steps.File, error)

// An upload is the settings and the value of a field of the kind file.
type upload struct {
	Many     bool
	MaxBytes int64
	Endings  string
	// Kept are the files that have been stored.
	Kept []keptFile
}

type keptFile struct {
	steps.File
	JSON string
}

// UploadName is the name of the control that takes new files.
func (f *Field) UploadName() string { return "u/" + f.path }

// Limit is MaxBytes for people.
func (u upload) Limit() string { return size(u.MaxBytes) }

func size(bytes int64) string {
	switch {
	case bytes >= 1<<20:
		return strings.TrimSuffix(strconv.FormatFloat(float64(bytes)/(1<<20), 'f', 1, 64), ".0") + " MB"
	case bytes >= 1<<10:
		return fmt.Sprintf("%d kB", bytes>>10)
	}
	return fmt.Sprintf("%d bytes", bytes)
}

func (f *Field) keep(descriptions []string) {
	f.Kept, f.Value = nil, ""
	for _, description := range descriptions {
		if file := (steps.File{}); json.Unmarshal([]byte(description), &file) == nil && file.ID != "" {
			f.Kept, f.Value = append(f.Kept, keptFile{file, string(web.EncodeJSON(file))}), description
		}
	}
}

func (f *Field) keptJSON() json.RawMessage {
	files := make([]steps.File, len(f.Kept))
	for i, kept := range f.Kept {
		files[i] = kept.File
	}
	if f.Many {
		return web.EncodeJSON(files)
	}
	return web.EncodeJSON(files[len(files)-1])
}

// HasFiles reports whether the form must be sent as multipart/form-data.
func (f *Field) HasFiles() bool {
	for _, inner := range f.Fields {
		if inner.HasFiles() {
			return true
		}
	}
	return f.Kind == "file"
}

// Accept does the part of reading a form that needs others: it stores the request's
// files and finds its people in the directory, and notes both in r.PostForm. Call it before Read.
func (f *Field) Accept(r *web.Request, store Upload) error {
	f.Fill(r.PostForm)
	f.refusals = map[string]string{}
	return f.accept(r, store, f.refusals)
}

func (f *Field) accept(r *web.Request, store Upload, refusals map[string]string) error {
	for _, inner := range f.Fields {
		if err := inner.accept(r, store, refusals); err != nil {
			return err
		}
	}
	switch text := CleanText(f.Value); {
	case (f.Kind == "user" || f.Kind == "team") && text != "":
		id, problem, err := Resolve(r, text, f.Picks())
		if problem != "" {
			refusals[f.path] = problem
		} else if err == nil {
			r.PostForm.Set(f.Name(), id)
		}
		return err
	case f.Kind == "file" && r.MultipartForm != nil:
		for _, part := range r.MultipartForm.File[f.UploadName()] {
			problem, err := f.acceptFile(r, part, store)
			if err != nil {
				return err
			}
			if problem != "" {
				refusals[f.path] = problem
			}
		}
	}
	return nil
}

func (f *Field) acceptFile(r *web.Request, part *multipart.FileHeader, store Upload) (problem string, _ error) {
	if problem := tasks.FileProblem(part.Filename, part.Size, f.MaxBytes, f.Endings); problem != "" {
		return problem, nil
	}
	opened, err := part.Open()
	if err != nil {
		return "", err
	}
	defer opened.Close()
	content, err := io.ReadAll(opened)
	if err != nil {
		return "", err
	}
	file, err := store(part.Filename, content)
	if errors.Is(err, orchestrator.ErrTooLarge) {
		return "was not stored: " + r.Wording(err), nil
	}
	if err != nil {
		return "", err
	}
	if !f.Many {
		r.PostForm.Del(f.Name())
	}
	r.PostForm.Add(f.Name(), string(web.EncodeJSON(file)))
	return "", nil
}

// Picks is what a control picks from the directory: "user", "group" or "".
func (f *Field) Picks() string { return map[string]string{"user": "user", "team": "group"}[f.Kind] }

// SendFile serves a file so that a browser saves it, and never shows or runs it.
func SendFile(r *web.Request, file tasks.Content) error {
	r.ResponseHeader().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": file.Name}))
	r.ResponseHeader().Set("Content-Security-Policy", "default-src 'none'; sandbox")
	return r.Send(http.StatusOK, "application/octet-stream", file.Bytes)
}
