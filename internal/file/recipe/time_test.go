package recipe

import (
	"testing"
	"time"
)

func TestSpans(t *testing.T) {
	from := time.Date(2031, 1, 31, 9, 0, 0, 0, time.UTC)
	for source, want := range map[string]string{
		"PT90M": "2031-01-31T10:30:00Z", " pt1,5h ": "2031-01-31T10:30:00Z", "90m": "2031-01-31T10:30:00Z", "P1W": "2031-02-07T09:00:00Z",
		"P1M": "2031-02-28T09:00:00Z", "P1Y1DT0.5S": "2032-02-01T09:00:00.5Z",
		"": "", "P": "", "PT": "", "P1DT": "", "P1H": "", "-PT1H": "", "-5m": "", "5": "", "P1.5M": "", "PT1.2.3S": "", "P99999999999999999999D": "",
	} {
		span, err := ParseSpan(source)
		if got := span.After(from).Format(time.RFC3339Nano); (err != nil) != (want == "") || err == nil && got != want {
			t.Errorf("%q: got %s, %v; want %q", source, got, err, want)
		}
	}
}
