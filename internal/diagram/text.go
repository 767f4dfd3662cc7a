package diagram

import (
	"html"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/width"

	"github.com/steptable/steptable/internal/text"
)

// A font is a size in pixels. The server cannot measure the reader's typeface,
// so widths are generous estimates for a sans-serif one.
type font float64

const (
	titleFont font = 13
	fileFont  font = 11.5
	smallFont font = 11
)

func (f font) leading() float64 { return float64(int(f + 4)) }

func isWide(r rune) bool {
	kind := width.LookupRune(r).Kind()
	return kind == width.EastAsianWide || kind == width.EastAsianFullwidth
}

func (f font) advance(r rune) float64 {
	em := 0.56
	switch {
	case strings.ContainsRune(" ijlft.,:;'!|()-rI", r):
		em = 0.32
	case strings.ContainsRune("mwMW@%…жмфшщыюЖМФШЩЫЮ", r):
		em = 0.9
	case unicode.In(r, unicode.Mn, unicode.Cf):
		em = 0
	case isWide(r):
		em = 1.04
	case unicode.IsUpper(r):
		em = 0.73
	case r > unicode.MaxASCII:
		em = 0.6
	}
	return em * float64(f)
}

// width is that of the widest line.
func (f font) width(lines ...string) float64 {
	widest := 0.0
	for _, line := range lines {
		sum := 0.0
		for _, r := range line {
			sum += f.advance(r)
		}
		widest = max(widest, sum)
	}
	return widest
}

func (f font) height(lines []string) float64 { return f.leading() * float64(len(lines)) }

// wrap breaks s into lines no wider than limit. Text past the last line that
// is allowed becomes an ellipsis.
func (f font) wrap(s string, limit float64, maxLines int) []string {
	var lines []string
	for rest := []rune(plain(s)); len(rest) > 0; {
		n := f.fitting(rest, limit)
		if n < len(rest) && len(lines) >= maxLines-1 {
			return append(lines, strings.TrimSpace(string(rest[:f.fitting(rest, limit-f.advance('…'))]))+"…")
		}
		for at := n; at > 0 && n < len(rest); at-- {
			if breaksBetween(rest[at-1], rest[at]) {
				n = at
				break
			}
		}
		lines = append(lines, strings.TrimSpace(string(rest[:n])))
		if rest = rest[n:]; len(rest) > 0 && rest[0] == ' ' {
			rest = rest[1:]
		}
	}
	return lines
}

// fitting counts the characters that fit in limit, at least one.
func (f font) fitting(runes []rune, limit float64) int {
	for i, r := range runes {
		if limit -= f.advance(r); limit < 0 {
			return max(i, 1)
		}
	}
	return len(runes)
}

func breaksBetween(before, after rune) bool {
	if after == ' ' {
		return true
	}
	if unicode.IsPunct(after) || unicode.In(after, unicode.Mn, unicode.Cf) {
		return false
	}
	return slices.Contains([]rune(" -_/."), before) || isWide(before) || isWide(after)
}

// plain makes one line of bounded length out of any string, with only
// characters that XML allows.
func plain(s string) string {
	return strings.Join(strings.FieldsFunc(text.Clean(s), func(r rune) bool {
		return unicode.IsSpace(r) || isIllegal(r)
	}), " ")
}

func isIllegal(r rune) bool { return unicode.IsControl(r) || r == 0xFFFE || r == 0xFFFF }

// escape makes s safe as the text or a quoted attribute of XML or HTML.
func escape(s string) string {
	return html.EscapeString(strings.Map(func(r rune) rune {
		if isIllegal(r) {
			return ' '
		}
		return r
	}, s))
}

// num writes a coordinate to a tenth of a pixel.
func num(v float64) string {
	return strings.TrimSuffix(strconv.FormatFloat(v, 'f', 1, 64), ".0")
}
