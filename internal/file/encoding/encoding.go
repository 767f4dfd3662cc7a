// Package encoding turns a definition file's bytes into text, and has the limits that all formats share.
package encoding

import (
	"bytes"
	"encoding/xml"
	"io"

	"golang.org/x/net/html/charset"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// MaxBytes is the size of the largest file.
	MaxBytes = 4 << 20
	// MaxDepth is how deep a file may nest.
	MaxDepth = 64
)

// Text drops a byte-order mark, and returns UTF-8 if there was one. The file's parser reports what is left broken.
func Text(data []byte) []byte {
	converted, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // these put U+FFFD for bad input
	return converted
}

// XML returns a decoder for a file in any encoding that browsers know.
func XML(data []byte) *xml.Decoder {
	converted := Text(data)
	decoder := xml.NewDecoder(bytes.NewReader(converted))
	decoder.CharsetReader = func(label string, input io.Reader) (io.Reader, error) {
		if !bytes.Equal(converted, data) {
			return input, nil // a byte-order mark outranks the declaration
		}
		return charset.NewReaderLabel(label, input)
	}
	return decoder
}
