package instances

import (
	"errors"
	"net/url"

	"github.com/steptable/steptable/admin/internal/web"
	"github.com/steptable/steptable/inspect"
	"github.com/steptable/steptable/orchestrator"
)

func addUnmatched(c *web.Console) {
	c.Page("GET /unmatched", web.RoleViewer, func(r *web.Request) error {
		page, err := readUnmatched(r)
		if err != nil {
			return err
		}
		return r.Render(web.View{Template: "unmatched", Title: "Unmatched signals", Section: "Instances", Data: struct {
			inspect.UnmatchedPage
			Paging web.Paging
		}{page, r.Paging("unmatched", url.Values{}, "before", cursor(page.Earlier))}})
	})
	web.Answer(c, "GET /api/unmatched-signals", web.Operation{
		ID: "listUnmatchedSignals", Summary: "Signals by label that are being kept or have expired, newest first", Role: web.RoleViewer, Query: []web.Parameter{beforeParameter},
	}, readUnmatched)
}

func readUnmatched(r *web.Request) (inspect.UnmatchedPage, error) {
	before, err := r.Number("before")
	if err != nil {
		return inspect.UnmatchedPage{}, err
	}
	page, err := r.Inspector.UnmatchedSignals(r.Context(), int64(before))
	for i := range page.Signals {
		r.Redactor(page.Signals[i].Process).Unmatched(&page.Signals[i])
	}
	return page, err
}

// labelled counts, up to 2, the instances that the search box's text is a label of
// and that the other filters match. It returns the search for them, and the first.
// If some labels are hidden from the actor, it takes the first other one that has the text.
func labelled(r *web.Request) (n int, query url.Values, first string, _ error) {
	filter, err := readFilter(r)
	if err != nil || filter.KeyPrefix == "" || filter.LabelValue != "" {
		return 0, nil, "", nil //nolint:nilerr // the search itself reports a bad filter
	}
	filter.KeyPrefix, filter.LabelValue = "", filter.KeyPrefix
	searches, err := r.LabelSearches(filter)
	if err != nil {
		return 0, nil, "", err
	}
	for _, search := range searches {
		page, err := r.Engine.List(r.Context(), search, "", 2)
		if err != nil && !errors.Is(err, orchestrator.ErrInvalid) {
			return 0, nil, "", err
		}
		if len(page.Instances) > 0 {
			query = r.URL.Query()
			query["label"], query["label_name"], query["process"] = query["q"], []string{search.LabelName}, []string{search.Process}
			query.Del("q")
			return len(page.Instances), filterOnly(query), page.Instances[0].ID, nil
		}
	}
	return 0, nil, "", nil
}

// LabelValues are an instance's labels as its page shows them: from the payload that the viewer may see.
func (d instanceData) LabelValues() (shown []labelValues) {
	for _, l := range d.Labels {
		if values := l.Values(d.Instance.Payload); len(values) > 0 {
			shown = append(shown, labelValues{l.Name, values})
		}
	}
	return shown
}

type labelValues struct {
	Name   string
	Values []string
}
