package payload

import (
	"encoding/json"
	"slices"
	"strings"
)

// Respell leads p's paths, in place, to the keys as stored spells them. p is a
// change to encoded, which is stored after a trip through a Go value.
//
// encoding/json reads the key "total" into the field Total. A change written to
// "Total" would leave both keys, and the next read could take the old one.
func (p Patch) Respell(stored, encoded json.RawMessage) Patch {
	if len(p) <= fewChanges && !slices.ContainsFunc(p, func(c Change) bool {
		_, _, found := locate(view(stored), c.Path)
		return !found
	}) {
		return p
	}
	root := &spelling{stored: view(stored), encoded: view(encoded)}
	for i := range p {
		p[i].Path = root.respell(p[i].Path)
	}
	return p
}

// spelling is one value in both documents, parsed only as far as paths lead.
type spelling struct {
	stored, encoded         string
	storedKeys, encodedKeys *object
	// strays are the stored members that the trip did not bring back under the
	// same key. A map has none, so its keys stay distinct by case.
	strays []node
	inner  map[string]*spelling
}

func (s *spelling) respell(path string) string {
	if path == "" {
		return ""
	}
	key, rest := firstKey(path)
	member, found := s.storedMember(key)
	if !found {
		return path
	}
	tail := rest
	if rest != "" {
		tail = s.within(key, member).respell(rest)
	}
	if member.key == key && tail == rest {
		return path
	}
	return "/" + escaper.Replace(member.key) + tail
}

func (s *spelling) storedMember(key string) (node, bool) {
	if s.storedKeys == nil {
		s.storedKeys = parseObject(s.stored)
	}
	if at := s.storedKeys.find(key, 0); at >= 0 {
		return s.storedKeys.members[at], true
	}
	s.parseEncoded()
	for _, stray := range s.strays {
		if strings.EqualFold(stray.key, key) {
			return stray, true
		}
	}
	return node{}, false
}

func (s *spelling) parseEncoded() {
	if s.encodedKeys != nil {
		return
	}
	s.encodedKeys = parseObject(s.encoded)
	for i, member := range s.storedKeys.members {
		if s.encodedKeys.find(member.key, i) < 0 {
			s.strays = append(s.strays, member)
		}
	}
}

func (s *spelling) within(key string, member node) *spelling {
	if s.inner == nil {
		s.inner = map[string]*spelling{}
	}
	if s.inner[key] == nil {
		s.inner[key] = &spelling{stored: member.value}
		s.parseEncoded()
		if at := s.encodedKeys.find(key, 0); at >= 0 {
			s.inner[key].encoded = s.encodedKeys.members[at].value
		}
	}
	return s.inner[key]
}
