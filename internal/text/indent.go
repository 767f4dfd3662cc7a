package text

import (
	"bytes"
	"encoding/json"
)

// maxIndent is how many levels IndentJSON lays out. Without a limit, its output
// would grow with the square of a document's depth.
const maxIndent = 16

// IndentJSON lays JSON out for people, as json.Indent does with two spaces, but
// keeps what is nested very deeply on one line. It returns anything else as it is.
func IndentJSON(data []byte) []byte {
	var compact bytes.Buffer
	if json.Compact(&compact, data) != nil {
		return data
	}
	in := compact.Bytes()
	out, depth := make([]byte, 0, 2*len(in)), 0
	breakLine := func(level int) {
		if depth <= maxIndent {
			out = append(out, '\n')
			for range level {
				out = append(out, "  "...)
			}
		}
	}
	for i := 0; i < len(in); i++ {
		switch c := in[i]; c {
		case '"':
			end := stringEnd(in, i)
			out, i = append(out, in[i:end+1]...), end
		case '{', '[':
			out = append(out, c)
			if next := in[i+1]; next == '}' || next == ']' {
				out, i = append(out, next), i+1
			} else {
				depth++
				breakLine(depth)
			}
		case '}', ']':
			breakLine(depth - 1)
			out, depth = append(out, c), depth-1
		case ',':
			out = append(out, c)
			breakLine(depth)
		case ':':
			out = append(out, ": "...)
		default:
			out = append(out, c)
		}
	}
	return out
}

// stringEnd returns the place of the quote that closes the valid string at start.
func stringEnd(data []byte, start int) int {
	i := start + 1
	for ; data[i] != '"'; i++ {
		if data[i] == '\\' {
			i++
		}
	}
	return i
}
