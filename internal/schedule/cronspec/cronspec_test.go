package cronspec_test

import (
	"errors"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/steptable/steptable/internal/schedule/cronspec"
	"github.com/steptable/steptable/internal/text"
)

const layout = "2006-01-02 15:04"

func parse(t *testing.T, expression, zone string) cronspec.Spec {
	t.Helper()
	spec, err := cronspec.Parse(expression, zone)
	if err != nil {
		t.Fatal(err)
	}
	return spec
}

func TestSlots(t *testing.T) {
	// Each list is a starting point and the slots that follow it, in UTC.
	for _, c := range []struct{ name, expression, zone, slots string }{
		{"a skipped time runs at the jump", "30 2 * * *", "Europe/Berlin", "2030-03-29 12:00, 2030-03-30 01:30, 2030-03-31 01:00, 2030-04-01 00:30"},
		{"several skipped times run once", "0,30 2,3 * * *", "Europe/Berlin", "2030-03-30 12:00, 2030-03-31 01:00, 2030-03-31 01:30, 2030-04-01 00:00"},
		{"a repeated time runs once", "30 2 * * *", "Europe/Berlin", "2030-10-26 12:00, 2030-10-27 00:30, 2030-10-28 01:30"},
		{"hourly follows elapsed time", "30 * * * *", "Europe/Berlin", "2030-10-27 00:00, 2030-10-27 00:30, 2030-10-27 01:30, 2030-10-27 02:30"},
		{"a missing midnight", "@daily", "America/Sao_Paulo", "2018-11-03 12:00, 2018-11-04 03:00, 2018-11-05 02:00"},
		{"a jump of half an hour", "15 2 * * *", "Australia/Lord_Howe", "2030-10-05 00:00, 2030-10-05 15:30, 2030-10-06 15:15"},
		{"the end of a leap year", "0 12 * * *", "America/New_York", "2040-12-30 18:00, 2040-12-31 17:00, 2041-01-01 17:00"},
		{"leap days eight years apart", "0 0 29 2 *", "", "2096-03-01 00:00, 2104-02-29 00:00"},
		{"an interval is counted from 1970", "@every 6h", "Asia/Tokyo", "2030-01-01 01:23, 2030-01-01 06:00, 2030-01-01 12:00"},
		{"as people type it", " 0\t9  * * Mon-FRI\r\n", "", "2030-01-04 10:00, 2030-01-07 09:00"},
	} {
		spec, slots := parse(t, c.expression, c.zone), strings.Split(c.slots, ", ")
		at, _ := time.Parse(layout, slots[0])
		for _, want := range slots[1:] {
			if at = spec.Next(at); at.Format(layout) != want {
				t.Errorf("%s: got %s, want %s", c.name, at.Format(layout), want)
			}
		}
	}
}

func TestADailyTimeRunsOnceEveryDay(t *testing.T) {
	for _, zone := range []string{"Europe/Berlin", "America/New_York", "America/Santiago", "Australia/Lord_Howe", "Africa/Cairo"} {
		location, _ := time.LoadLocation(zone)
		for _, expression := range []string{"0 0 * * *", "30 1 * * *", "0 2 * * *", "15 2 * * *", "0 3 * * *", "30 23 * * *"} {
			spec, day := parse(t, expression, zone), time.Date(2030, 1, 1, 12, 0, 0, 0, location)
			for at := day.Add(-12*time.Hour - time.Second); day.Year() == 2030; day = day.AddDate(0, 0, 1) {
				if at = spec.Next(at); at.In(location).YearDay() != day.YearDay() {
					t.Fatalf("%q in %s: got %v for %v", expression, zone, at.In(location), day)
				}
			}
		}
	}
}

func TestLatestAgreesWithWalking(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, expression := range []string{"*/20 2 * * *", "0 9 * * MON", "@every 7h", "@monthly"} {
		spec := parse(t, expression, "Europe/Berlin")
		for range 50 {
			first := spec.Next(time.Unix(1.9e9+random.Int64N(4e7), 0))
			now, want := first.Add(time.Duration(random.Int64N(int64(90*24*time.Hour)))), first
			for !spec.Next(want).After(now) {
				want = spec.Next(want)
			}
			if got := spec.Latest(first, now); !got.Equal(want) {
				t.Fatalf("%q from %v to %v: got %v, want %v", expression, first, now, got, want)
			}
		}
	}
}

func TestBadExpressionsSayWhy(t *testing.T) {
	for expression, want := range map[string]string{
		"":                        "five fields",
		"0 0 9 * * *":             "five fields",
		"CRON_TZ=UTC":             "time zone",
		"TZ=UTC 0 9 * * *":        "time zone",
		"0 0 30 2 *":              "no date",
		", * * * *":               "no date",
		"0 0 * * 7":               "Sunday",
		"61 * * * *":              "above maximum",
		"@every 10ms":             "whole number of seconds",
		"@every":                  "whole number of seconds",
		"@sometimes":              "unrecognized",
		strings.Repeat("1,", 1e6): "longer than",
	} {
		if _, err := cronspec.Parse(expression, ""); !errors.Is(err, text.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", expression, err, want)
		}
	}
	for _, zone := range []string{"Local", "Berlin"} {
		if _, err := cronspec.Parse("@daily", zone); !errors.Is(err, text.ErrInvalid) {
			t.Errorf("zone %q: got %v", zone, err)
		}
	}
}
