package store

import (
	"testing"

	"github.com/steptable/steptable/internal/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }
