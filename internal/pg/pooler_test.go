package pg

import (
	"database/sql"
	"database/sql/driver"
	"reflect"
	"testing"

	"github.com/steptable/steptable/internal/dev/pgtest"
)

// A driver's new version may move the announced id, which would silently cost speed.
func TestBothDriversShowTheAnnouncedPID(t *testing.T) {
	for _, name := range []string{"postgres", "pgx"} {
		t.Run(name, func(t *testing.T) {
			db, err := sql.Open(name, pgtest.URL(t))
			if err != nil {
				t.Fatal(err)
			}
			defer db.Close()
			conn, err := db.Conn(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			defer conn.Close()
			var announced int64
			err = conn.Raw(func(c any) error { announced = announcedPID(reflect.ValueOf(c)); return nil })
			if err != nil || announced == 0 {
				t.Errorf("announced %d, error %v", announced, err)
			}
		})
	}
}

func TestAnUnknownDriverAnnouncesNothing(t *testing.T) {
	type wrapper struct {
		driver.Conn
		pid int
	}
	for _, conn := range []driver.Conn{nil, (*wrapper)(nil), wrapper{pid: 7}, &wrapper{pid: 7}} {
		if pid := announcedPID(reflect.ValueOf(conn)); pid != 0 {
			t.Errorf("%#v announced %d", conn, pid)
		}
	}
}
