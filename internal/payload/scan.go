package payload

import (
	"encoding/json"
	"strings"
)

// scanner walks the members of an object in valid JSON. Every step does that
// several times, so it allocates nothing and only looks for where values end.
// gjson does as well on BenchmarkStep's large payload. On the small one it is slower
// and allocates several times the bytes, and every service would link three more modules.
type scanner struct {
	text string
	// at is the end of the latest member.
	at int

	key, quotedKey, value string
}

// scan finds no members in a value that is no object.
func scan(text string) scanner {
	if !isObject(text) {
		return scanner{}
	}
	return scanner{text: text}
}

func (s *scanner) next() bool {
	quote := strings.IndexByte(s.text[s.at:], '"')
	if quote < 0 {
		return false
	}
	keyStart := s.at + quote
	keyEnd := stringEnd(s.text, keyStart)
	valueStart := keyEnd
	for valueStart < len(s.text) && (s.text[valueStart] == ':' || s.text[valueStart] <= ' ') {
		valueStart++
	}
	if valueStart == len(s.text) {
		return false
	}
	s.at = valueEnd(s.text, valueStart)
	s.quotedKey, s.value = s.text[keyStart:keyEnd], s.text[valueStart:s.at]
	s.key = s.quotedKey[1 : len(s.quotedKey)-1]
	if strings.IndexByte(s.key, '\\') >= 0 {
		s.key = unquote(s.quotedKey)
	}
	return true
}

func unquote(quoted string) string {
	var plain string
	_ = json.Unmarshal([]byte(quoted), &plain) // the JSON is valid
	return plain
}

// stringEnd returns the position after the string that opens at start.
func stringEnd(text string, start int) int {
	for at := start + 1; ; at++ {
		quote := strings.IndexByte(text[at:], '"')
		if quote < 0 {
			return len(text)
		}
		at += quote
		backslashes := 0
		for text[at-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return at + 1
		}
	}
}

// valueEnd returns the position after the member's value, or the element, that begins at start.
func valueEnd(text string, start int) int {
	depth := 0
	for at := start; at < len(text); at++ {
		switch c := text[at]; {
		case depth == 0 && (c == ',' || c == '}' || c == ']' || c <= ' '):
			return at
		case c == '"':
			at = stringEnd(text, at) - 1
		case c == '{' || c == '[':
			depth++
		case c == '}' || c == ']':
			depth--
		}
	}
	return len(text)
}

// locate returns where the value at a JSON Pointer begins and ends.
func locate(doc, path string) (start, end int, found bool) {
	for end = len(doc); path != ""; {
		var key string
		key, path = firstKey(path)
		s := scan(doc[start:end])
		for found = false; !found; found = s.key == key {
			if !s.next() {
				return 0, 0, false
			}
		}
		start, end = start+s.at-len(s.value), start+s.at
	}
	return start, end, true
}

// firstKey splits a JSON Pointer that is not empty.
func firstKey(path string) (key, rest string) {
	key = path[1:]
	if slash := strings.IndexByte(key, '/'); slash >= 0 {
		key, rest = key[:slash], key[slash:]
	}
	if strings.IndexByte(key, '~') >= 0 {
		key = unescaper.Replace(key)
	}
	return key, rest
}
