package cronspec_test

import (
	"strings"
	"testing"
	"time"

	"github.com/steptable/steptable/internal/schedule/cronspec"
)

func TestQuartzAndIntervalSlots(t *testing.T) {
	// 1 January 2031 is a Wednesday.
	from := time.Date(2031, 1, 1, 0, 0, 0, 0, time.UTC)
	const never = "9999-01-01 00:00:00"
	for expression, want := range map[string][]string{
		"@quartz 3 0/5 * * * ?":                            {"2031-01-01 00:00:03", "2031-01-01 00:05:03"},
		"@quartz 0 0 9 L * ?":                              {"2031-01-31 09:00:00", "2031-02-28 09:00:00"},
		"@quartz 0 0 9 L-2 * ?":                            {"2031-01-29 09:00:00", "2031-02-26 09:00:00"},
		"@quartz 0 0 9 LW 5,8 ?":                           {"2031-05-30 09:00:00", "2031-08-29 09:00:00"},
		"@quartz 0 0 9 1W * ?":                             {"2031-01-01 09:00:00", "2031-02-03 09:00:00"},
		"@quartz 0 0 9 15W FEB,6 ?":                        {"2031-02-14 09:00:00", "2031-06-16 09:00:00"},
		"@quartz 0 0 9 ? * 6L":                             {"2031-01-31 09:00:00", "2031-02-28 09:00:00"},
		"@quartz 0 0 9 ? * FRI#3":                          {"2031-01-17 09:00:00", "2031-02-21 09:00:00"},
		"@quartz 0 0 9 ? * 2":                              {"2031-01-06 09:00:00"},
		"@spring 0 0 9 ? * 2":                              {"2031-01-07 09:00:00"},
		"@spring 0 0 9 * * 7":                              {"2031-01-05 09:00:00"},
		"@quartz 0 0 9 ? * SAT-MON":                        {"2031-01-04 09:00:00", "2031-01-05 09:00:00", "2031-01-06 09:00:00", "2031-01-11 09:00:00"},
		"@quartz 0 0 9 1/10 * ?":                           {"2031-01-01 09:00:00", "2031-01-11 09:00:00"},
		"@quartz 0 0 9 1 1 ? 2033":                         {"2033-01-01 09:00:00", never},
		"@from 2031-01-31T09:00:00+01:00 months 1 times 3": {"2031-01-31 08:00:00", "2031-02-28 08:00:00", "2031-03-31 08:00:00", never},
		"@after 2030-12-31T22:30:00Z every 1h times 3":     {"2031-01-01 00:30:00", "2031-01-01 01:30:00", never},
		"@from 2001-01-01T06:00:00Z every 12h until 2031-01-01T18:00:00Z":             {"2031-01-01 06:00:00", "2031-01-01 18:00:00", never},
		"@from 2031-03-01T06:00:00Z times 1":                                          {"2031-03-01 06:00:00", never},
		cronspec.Anchor(cronspec.Interval{Every: time.Hour, Times: 1}.String(), from): {"2031-01-01 01:00:00", never},
	} {
		spec, err := cronspec.Parse(expression, "")
		if err != nil {
			t.Errorf("%s: %v", expression, err)
			continue
		}
		at := from
		for _, slot := range want {
			if at = spec.Next(at); at.Format(time.DateTime) != slot {
				t.Errorf("%s: got %v, want %s", expression, at, slot)
			}
		}
	}
}

func TestBadQuartzAndIntervals(t *testing.T) {
	for expression, want := range map[string]string{
		"@quartz 0 0 9":              "second, minute",
		"@quartz 0 0 9 1 * MON":      "make one of them ?",
		"@quartz 0 0 9 30 2 ?":       "no date",
		"@quartz , 0 9 * * ?":        "no date",
		"@quartz 0 0 9 32W * ?":      "between 1 and 31",
		"@quartz 0 0 9 ? * 0":        "between 1 and 7",
		"@quartz 0 0 9 ? * FRI#6":    "from 1 to 5",
		"@from":                      "write an interval",
		"@from 2031-01-01T00:00:00Z": "period is zero",
	} {
		if _, err := cronspec.Parse(expression, ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", expression, err, want)
		}
	}
}
