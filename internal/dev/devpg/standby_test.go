package devpg

import "testing"

func TestPromotedStandbyHasEveryCommit(t *testing.T) {
	primary, err := StartPrivate(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer primary.Stop()
	standby, err := primary.StartStandby(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer standby.Stop()
	if err := primary.execute(t.Context(), `CREATE TABLE kept AS SELECT 1`); err != nil {
		t.Fatal(err)
	}
	if err := primary.Crash(t.Context()); err != nil {
		t.Fatal(err)
	}
	if err := standby.Promote(t.Context()); err != nil {
		t.Fatal(err)
	}
	if got, err := query(t, standby.URL, `INSERT INTO kept VALUES (2); SELECT count(*) FROM kept`); got != "2" || err != nil {
		t.Errorf("rows = %q, %v; want 2", got, err)
	}
}
