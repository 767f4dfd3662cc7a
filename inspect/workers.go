package inspect

import (
	"fmt"
	"strings"
	"time"

	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/store/search"
)

const maxWorkers = 500

// Worker is a replica that is running the engine.
type Worker struct {
	ID        string    `json:"id"`
	Host      string    `json:"host"`
	StartedAt time.Time `json:"started_at"`
	SeenAt    time.Time `json:"seen_at"`
	// Serves are the versions that it can run, by process.
	Serves map[string][]int `json:"serves"`
}

func workerOf(w search.LiveWorker) Worker {
	worker := Worker{ID: w.ID, Host: w.Host, StartedAt: w.StartedAt.UTC(), SeenAt: w.SeenAt.UTC(), Serves: map[string][]int{}}
	for _, v := range w.Versions {
		if len(v.Missing) == 0 {
			worker.Serves[v.Process] = append(worker.Serves[v.Process], v.Number)
		}
	}
	return worker
}

// service is what the live workers can do about one version.
type service struct {
	live, serving int
	// missing is the code that the worker nearest to serving it lacks.
	missing []string
}

func serviceOf(workers []search.LiveWorker, id store.VersionID) service {
	s := service{live: len(workers)}
	for _, w := range workers {
		for _, v := range w.Versions {
			switch {
			case v.VersionID != id:
			case len(v.Missing) == 0:
				s.serving++
			case s.missing == nil || len(v.Missing) < len(s.missing):
				s.missing = v.Missing
			}
		}
	}
	if s.serving > 0 {
		s.missing = nil
	}
	return s
}

// explain says why nobody runs the version, or "" if somebody does.
func (s service) explain(id store.VersionID) string {
	unserved := fmt.Sprintf("No live worker serves version %d of %s", id.Number, quoted(id.Process))
	switch {
	case s.serving > 0:
		return ""
	case s.live == 0:
		return "No worker is running, so nothing moves"
	case len(s.missing) > 3:
		return fmt.Sprintf("%s: the code lacks %s and %d more", unserved, strings.Join(s.missing[:3], ", "), len(s.missing)-3)
	case len(s.missing) > 0:
		return unserved + ": the code lacks " + strings.Join(s.missing, ", ")
	}
	return unserved
}
