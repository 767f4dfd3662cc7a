package migrations

import (
	"io"
	"io/fs"
	"strings"
)

// source gives goose the embedded files with their text for one schema.
type source struct {
	fs.FS
	text map[string]string
}

func newSource(files []File) (source, error) {
	s := source{text: map[string]string{}}
	for _, file := range files {
		s.text[file.Name] = file.SQL
	}
	var err error
	s.FS, err = fs.Sub(embedded, "sql")
	return s, err
}

func (s source) Open(name string) (fs.File, error) {
	file, err := s.FS.Open(name)
	if text, ok := s.text[name]; ok && err == nil {
		return rendered{file, strings.NewReader(text)}, nil
	}
	return file, err
}

type rendered struct {
	fs.File
	text io.Reader
}

func (r rendered) Read(p []byte) (int, error) { return r.text.Read(p) }
