package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/width"

	"github.com/steptable/steptable/internal/text"
)

// steers reports whether a terminal would obey r instead of showing it.
func steers(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// plain spells out whatever in s could move the cursor, change colours or reorder the line.
func plain(s string) string {
	var b strings.Builder
	for _, r := range s {
		if steers(r) {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// plainLines is plain for a message of several lines. Indenting them keeps any from passing for a message of its own.
func plainLines(s string) string {
	lines := strings.Split(s, "\n")
	for i := range lines {
		lines[i] = plain(strings.ReplaceAll(lines[i], "\t", "  "))
	}
	return strings.Join(lines, "\n  ")
}

// say writes one line. All text for people goes through it.
func say(w io.Writer, format string, args ...any) {
	fmt.Fprintln(w, plain(fmt.Sprintf(format, args...)))
}

// writeJSON writes indented JSON that is as safe for a terminal as plain text.
func writeJSON[T any](w io.Writer, value T) error {
	var encoded, out bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	for _, r := range string(text.IndentJSON(encoded.Bytes())) + "\n" {
		if r != '\n' && steers(r) {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	_, err := out.WriteTo(w)
	return err
}

// answer prints a command's result: as JSON if asked for, and otherwise by calling forPeople.
func answer[T any](c *cli, result T, forPeople func()) error {
	if c.json {
		return writeJSON(c.stdout, result)
	}
	forPeople()
	return nil
}

// table writes rows with their columns aligned.
func table(w io.Writer, rows [][]string) {
	var widths []int
	for _, row := range rows {
		for i, cell := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], columns(plain(cell)))
		}
	}
	for _, row := range rows {
		var line strings.Builder
		for i, cell := range row {
			line.WriteString(cell + strings.Repeat(" ", widths[i]-columns(plain(cell))+2))
		}
		say(w, "%s", strings.TrimRight(line.String(), " "))
	}
}

// columns is how wide a terminal shows s.
func columns(s string) (n int) {
	for _, r := range s {
		switch kind := width.LookupRune(r).Kind(); {
		case unicode.In(r, unicode.Mn, unicode.Cf):
		case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
			n += 2
		default:
			n++
		}
	}
	return n
}

// shorten keeps a cell to its first n characters.
func shorten(s string, n int) string {
	if utf8.RuneCountInString(s) <= n {
		return s
	}
	return string([]rune(s)[:n-1]) + "…"
}

func clock(t time.Time) string { return t.UTC().Format(time.DateTime) + "Z" }

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// working tells w what describe says every two seconds, until stop is called. Short work shows nothing.
func working(w io.Writer, describe func() string) (stop func()) {
	done, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for began, tick := time.Now(), time.Tick(2*time.Second); ; {
			select {
			case <-done:
				return
			case <-tick:
				say(w, "%s (%s)", describe(), time.Since(began).Round(time.Second))
			}
		}
	}()
	return func() {
		close(done)
		<-stopped
	}
}
