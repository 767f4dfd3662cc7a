package tasks_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/tasks"
)

func TestPagesHoldEachTaskOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t, approval("approve").Users("ana").Groups("a", "b"))
	var want []string
	for i := range 5 {
		want = append(want, r.start(fmt.Sprint(i), "approve"))
		r.Advance(time.Duration(i%2) * time.Minute)
	}
	ana := r.desk("ana", "a", "b")
	walk := func(box tasks.Box) (ids []string) {
		for query := (tasks.Query{Box: box, Limit: 2}); ; {
			page := Must(ana.List(r.ctx, query))
			for _, task := range page.Tasks {
				ids = append(ids, task.ID)
			}
			if query.After = page.Next; page.Next == "" {
				return ids
			}
		}
	}
	if got := walk(tasks.Inbox); !slices.Equal(got, want) {
		t.Errorf("inbox %v, want %v", got, want)
	}
	r.lists(r.supervisor(), tasks.Query{Box: tasks.Everyone}, want...)
	for _, id := range want {
		Check(r.T, ana.Complete(r.ctx, id, nil))
	}
	if slices.Reverse(want); !slices.Equal(walk(tasks.Answered), want) {
		t.Errorf("answered %v, want %v", walk(tasks.Answered), want)
	}
	ErrorIs(r.T, ErrOf(ana.List(r.ctx, tasks.Query{Box: tasks.Everyone})), tasks.ErrNotAllowed)
	for _, bad := range []tasks.Query{{After: "x"}, {Limit: 501}, {Box: "drafts"}, {Box: tasks.Copied, Station: "x"}} {
		ErrorIs(r.T, ErrOf(ana.List(r.ctx, bad)), orchestrator.ErrInvalid)
	}
}

func TestStation(t *testing.T) {
	t.Parallel()
	r := newRig(t, steps.Confirm[loan]("pack").AtStation("dock").Groups("packers"), steps.Confirm[loan]("label").AtStation("dock").Groups("packers"))
	a, b, pat := r.start("A-1", "pack"), r.start("B-2", "pack"), r.desk("pat", "packers")
	r.inbox(pat)
	r.lists(pat, tasks.Query{Station: "dock"}, a, b)
	if got := Must(pat.Stations(r.ctx)); !slices.Equal(got, []tasks.Station{{Name: "dock", Open: 2, Oldest: r.Now()}}) {
		t.Errorf("stations %+v", got)
	}
	ErrorIs(r.T, ErrOf(r.desk("eve").Scan(r.ctx, "dock", "A-1", nil)), tasks.ErrNotAllowed)
	ErrorIs(r.T, ErrOf(pat.Scan(r.ctx, "dock", "C-3", nil)), orchestrator.ErrNotFound)
	scan := func(key, step string, repeat bool) {
		t.Helper()
		if got := Must(pat.Scan(r.ctx, "dock", key, nil)); got.Task.Step != step || got.Repeat != repeat || got.Task.Status != tasks.Done {
			t.Fatalf("scan of %q: %+v", key, got)
		}
	}
	scan(" a-1\r\n", "pack", false)
	r.open("A-1", "label")
	scan("A-1", "pack", true)
	r.Advance(11 * time.Hour)
	scan("A-1", "label", false)
	r.reach("A-1", "DONE", "")
	r.Advance(time.Minute)
	scan("A-1", "label", true)

	for zone, want := range map[*time.Location]int{time.UTC: 2, time.FixedZone("east", 2*3600): 1} {
		if got := Must(pat.Tally(r.ctx, "dock", time.Time{}.In(zone))); got.Total != want || !slices.Equal(got.People, []tasks.PersonTally{{Person: "pat", Done: want}}) {
			t.Errorf("tally in %s: %+v", zone, got)
		}
	}
}

// BenchmarkInbox reads the first page for a person in three groups, who has
// 31,000 of a million open tasks.
func BenchmarkInbox(b *testing.B) {
	r := newRig(b, approval("approve").Users("model"))
	r.start("k", "approve")
	r.stop()
	r.Exec(`
		INSERT INTO {s}.process_task (instance_id, run, process, business_key, step, status, opened_at, touched_at, state)
		SELECT instance_id, n, process, business_key, step, status, opened_at + n * interval '1 second', touched_at, state || jsonb_build_object('run', n)
		FROM {s}.process_task, generate_series(2, 1000000) n;
		INSERT INTO {s}.process_task_listing
		SELECT reader, 'inbox', opened_at, instance_id, run, '{}'
		FROM {s}.process_task, unnest(ARRAY['user:u' || run % 1000, 'group:g' || run % 100, 'supervisors']) reader WHERE run > 1;
		ANALYZE {s}.process_task, {s}.process_task_listing`)
	desk := r.desk("u7", "g1", "g2", "g3")
	var slowest time.Duration
	for b.Loop() {
		began := time.Now()
		if page := Must(desk.List(r.ctx, tasks.Query{})); len(page.Tasks) != 50 {
			b.Fatalf("%d tasks", len(page.Tasks))
		}
		slowest = max(slowest, time.Since(began))
	}
	b.ReportMetric(float64(slowest.Microseconds())/1000, "slowest-ms")
}
