package reports

import (
	"fmt"
	"testing"
)

func TestTextStaysTextInASpreadsheet(t *testing.T) {
	for text, want := range map[string]string{
		"charge card": "charge card", "42": "42", "e-mail": "e-mail", "2 approvers": "2 approvers",
		"=1+1": "'=1+1", " +1": "' +1", "-x": "'-x", "@SUM(1)": "'@SUM(1)", "＝1": "'＝1", `a;"=1"`: `a;'"=1"`,
		"007": "'007", "1E5": "'1E5", "1-2": "'1-2", "1234567890123456": "'1234567890123456",
	} {
		if got := textCell(text); got != want {
			t.Errorf("%q is written as %q, want %q", text, got, want)
		}
	}
}

func TestAnAxisHasAtMostFourRoundSteps(t *testing.T) {
	for highest, want := range map[int]string{0: "1 1", 4: "1 4", 5: "2 3", 41: "20 3", 81: "50 2", 201: "100 3", 33_000: "10000 4", 170_000: "50000 4"} {
		if got := fmt.Sprint(scale(highest, 1, 2, 5, 10)); got != want {
			t.Errorf("up to %d: size and steps are %s, want %s", highest, got, want)
		}
	}
}

func TestAnEstimateKeepsThreeDigits(t *testing.T) {
	if got := number(123_456, true) + " " + number(123_456, false) + " " + number(999, true); got != "≈123,000 123,456 ≈999" {
		t.Error(got)
	}
}
