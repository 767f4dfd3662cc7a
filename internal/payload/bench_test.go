package payload

import (
	"bytes"
	"testing"
)

// BenchmarkStep is what a step that changes one field costs in this package.
func BenchmarkStep(b *testing.B) {
	before := []byte(`{"id":"order-1","paid":false,"note":"text text text","lines":[{"sku":"A-1029","title":"A large teapot","quantity":2,"cents":1999}],"total":3998}`)
	after := bytes.Replace(before, []byte("false"), []byte("true"), 1)
	b.ReportAllocs()
	for b.Loop() {
		Size(Diff(before, after).Apply(before))
	}
}
