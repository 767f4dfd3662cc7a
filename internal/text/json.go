package text

import (
	"encoding/json"
	"strings"
)

// AppendJSON appends s as encoding/json writes it, at no cost for a plain name.
func AppendJSON(out []byte, s string) []byte {
	if strings.ContainsFunc(s, func(r rune) bool {
		return r < ' ' || r > '~' || r == '"' || r == '\\' || r == '<' || r == '>' || r == '&'
	}) {
		quoted, _ := json.Marshal(s) // a string always encodes
		return append(out, quoted...)
	}
	return append(append(append(out, '"'), s...), '"')
}
