package reports

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"mime"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/steptable/steptable/admin/internal/web"
	"github.com/steptable/steptable/inspect"
)

// byteOrderMark makes a spreadsheet read the file as UTF-8.
const byteOrderMark = "\uFEFF"

func exportCSV(r *web.Request) error {
	name := cmp.Or(r.URL.Query().Get("table"), "periods")
	rows, known := csvTables[name]
	if !known {
		return web.Invalid("%q is not a table; choose periods, steps, promises, versions or tenants", web.Clip(32, name))
	}
	t, err := timings(r)
	if err != nil {
		return err
	}
	file := bytes.NewBufferString(byteOrderMark)
	if err := csv.NewWriter(file).WriteAll(rows(t)); err != nil {
		return err
	}
	r.ResponseHeader().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": t.Process + "-" + name + ".csv"}))
	return r.Send(http.StatusOK, "text/csv; charset=utf-8", file.Bytes())
}

var csvTables = map[string]func(*inspect.Timings) [][]string{
	"periods": func(t *inspect.Timings) [][]string {
		return table("from until "+figureColumns, t.Slices, func(s inspect.Slice) []string {
			return figures(t, s.Figures, s.From.Format(time.RFC3339), s.Until.Format(time.RFC3339))
		})
	},
	"versions": func(t *inspect.Timings) [][]string {
		return table("version "+figureColumns, t.Versions, func(v inspect.VersionFigures) []string { return figures(t, v.Figures, strconv.Itoa(v.Version)) })
	},
	"tenants": func(t *inspect.Timings) [][]string {
		return table("tenant "+figureColumns, t.Tenants, func(v inspect.TenantFigures) []string { return figures(t, v.Figures, textCell(v.Tenant)) })
	},
	"steps": func(t *inspect.Timings) [][]string {
		return table("title step kind passed median_seconds p95_seconds here longest_here_seconds share sampled", t.Steps, func(s inspect.StepTiming) []string {
			return []string{
				textCell(s.Title), textCell(s.Step), s.Kind, strconv.Itoa(s.Passed), seconds(s.Median, s.Passed), seconds(s.P95, s.Passed),
				strconv.Itoa(s.Here), seconds(s.Longest, s.Here), strconv.FormatFloat(s.Share, 'f', 4, 64), strconv.FormatBool(t.StepsSampled),
			}
		})
	},
	"promises": func(t *inspect.Timings) [][]string {
		return table("promise within_seconds missed kept open dropped missed_exact sampled", t.Promises, func(p inspect.PromiseCount) []string {
			return []string{
				textCell(p.Name), seconds(p.Within, int(p.Within.Milliseconds())), strconv.Itoa(p.Missed), strconv.Itoa(p.Kept), strconv.Itoa(p.Open), strconv.Itoa(p.Dropped),
				strconv.FormatBool(p.MissedExact), strconv.FormatBool(t.StepsSampled),
			}
		})
	},
}

func table[T any](columns string, items []T, row func(T) []string) [][]string {
	rows := [][]string{strings.Fields(columns)}
	for _, item := range items {
		rows = append(rows, row(item))
	}
	return rows
}

const figureColumns = "started done rejected cancelled live median_seconds p95_seconds sampled"

func figures(t *inspect.Timings, f inspect.Figures, first ...string) []string {
	for _, n := range []int{f.Started, f.Done, f.Rejected, f.Cancelled, f.Live} {
		first = append(first, strconv.Itoa(n))
	}
	return append(first, seconds(f.Median, f.Done), seconds(f.P95, f.Done), strconv.FormatBool(t.Sampled))
}

// seconds is empty for a duration that was measured on nothing, so that it counts in no average.
func seconds(d time.Duration, measured int) string {
	if measured == 0 {
		return ""
	}
	return strconv.FormatFloat(float64(d.Microseconds())/1e6, 'f', -1, 64)
}

var (
	// formula also looks after the separators that a spreadsheet may be set to split at.
	formula = regexp.MustCompile(`(^|[;\t\r\n])([\s"]*[-=+@＝＋－＠])`)
	// numeral is what a spreadsheet would turn into a number or a date, and plainNumber what of that it shows unchanged.
	numeral     = regexp.MustCompile(`^[\s.]*\d[\d\s.,:/eE%+-]*$`)
	plainNumber = regexp.MustCompile(`^[1-9]\d{0,10}$`)
)

// textCell puts an apostrophe before users' text where a spreadsheet would run it or change it.
func textCell(text string) string {
	if numeral.MatchString(text) && !plainNumber.MatchString(text) {
		return "'" + text
	}
	return formula.ReplaceAllString(text, "$1'$2")
}
