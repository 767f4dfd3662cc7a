package pg

import (
	"testing"

	"github.com/steptable/steptable/internal/dev/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }
