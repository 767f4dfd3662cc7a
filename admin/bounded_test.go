package admin_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/steptable/steptable/admin"
	. "github.com/steptable/steptable/internal/dev/enginetest"
)

// growSQL adds copies of the parked instance, and an operator's entries to its history.
const growSQL = `
INSERT INTO {s}.process_instance (id, created_at, process_version, generation, priority, state_format, process, business_key,
	status, last_error, attempts, updated_at, current_step, state, payload)
SELECT gen_random_uuid(), created_at, 1, 1, 0, state_format, process, 'order-' || n, status, last_error, attempts, updated_at, current_step, state, payload
FROM {s}.process_instance, generate_series(%[1]d, %[2]d) n WHERE business_key = 'parked';

INSERT INTO {s}.process_step_log (instance_id, seq, occurred_at, step, outcome, actor)
SELECT id, n, created_at, '', 'RETRIED', 'ana' FROM {s}.process_instance, generate_series(%[1]d, %[2]d) n WHERE business_key = 'parked'`

func TestPagesAndCountsDoNotGrowWithTheTables(t *testing.T) {
	t.Parallel()
	d := newDesk(t, admin.Config{})
	id := d.place(d.checkout(), "parked", `{}`).ID
	paths := []string{"/", "/instances", "/instances?q=order-", "/instances?status=FAILED", "/instances/" + id, "/processes", "/processes/checkout", "/audit"}
	sizesWith := func(from, to int) (sizes []int) {
		tx := Must(d.DB.BeginTx(t.Context(), nil))
		Must(tx.Exec(strings.ReplaceAll(fmt.Sprintf(growSQL, from, to), "{s}", d.Schema)))
		Must(0, tx.Commit())
		for _, path := range paths {
			sizes = append(sizes, len(d.get(path).is(http.StatusOK).body))
		}
		return sizes
	}

	few, many := sizesWith(100, 1099), sizesWith(1100, 10_200)

	for i, path := range paths {
		if many[i] > few[i]*11/10 {
			t.Errorf("%s grew from %d to %d bytes with ten times the rows", path, few[i], many[i])
		}
	}
	d.get("/bulk?status=FAILED").is(http.StatusOK, "More may match")
	d.get("/processes").is(http.StatusOK, "1,000&#43;")
	d.get("/processes/checkout").is(http.StatusOK, "10,000&#43;")
}
