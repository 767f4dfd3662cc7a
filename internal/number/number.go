// Package number reads numbers as people type them, with no rounding, and never guesses.
package number

import (
	"cmp"
	"regexp"
	"strings"

	"golang.org/x/text/width"
)

var (
	signs     = strings.NewReplacer("−", "-", "’", " ", "'", " ", "\u00a0", " ", "\u202f", " ", "\u2009", " ")
	ungrouper = strings.NewReplacer(" ", "", ",", "", ".", "")
	ambiguous = regexp.MustCompile(`^[-+]?[1-9]\d{0,2}[.,]\d{3}$`)
	// styles each match a sign, a whole part and a fraction. Groups of two are India's.
	styles = []*regexp.Regexp{
		regexp.MustCompile(`^([-+]?)(\d*|[1-9]\d{0,2}(?: \d{3})+)(?:[.,](\d+))?$`),
		regexp.MustCompile(`^([-+]?)([1-9]\d{0,2}(?:,\d{2,3})*,\d{3})(?:\.(\d+))?$`),
		regexp.MustCompile(`^([-+]?)([1-9]\d{0,2}(?:\.\d{3})+)(?:,(\d+))?$`),
	}
)

// Fold puts ASCII in place of other digits, minus signs and marks between groups. The functions below take its result.
func Fold(typed string) string { return signs.Replace(width.Fold.String(typed)) }

// Ambiguous reports whether s is a thousand times as large in one country as in the next.
func Ambiguous(s string) bool { return ambiguous.MatchString(s) }

// Ungroup drops every mark between digits.
func Ungroup(s string) string { return ungrouper.Replace(s) }

// Parse returns s as a JSON number with no needless zeros. It fails if s is ambiguous.
func Parse(s string) (number string, ok bool) {
	for _, style := range styles {
		if parts := style.FindStringSubmatch(s); parts != nil && parts[2]+parts[3] != "" && !Ambiguous(s) {
			whole := strings.TrimPrefix(parts[1], "+") + cmp.Or(strings.TrimLeft(Ungroup(parts[2]), "0"), "0")
			return strings.TrimSuffix(whole+"."+strings.TrimRight(parts[3], "0"), "."), true
		}
	}
	return "", false
}
