package payload

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
)

// BenchmarkStep is what a step that changes one field costs in this package.
func BenchmarkStep(b *testing.B) {
	const line = `{"sku":"A-1029","title":"A large teapot","quantity":2,"cents":1999}`
	for _, lines := range []int{1, 1000} {
		before := []byte(`{"id":"order-1","paid":false,"note":"text text text","lines":[` + strings.Repeat(line+",", lines-1) + line + `],"total":3998}`)
		after := bytes.Replace(before, []byte("false"), []byte("true"), 1)
		b.Run(fmt.Sprint(len(before), " bytes"), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				Size(Diff(before, after).Apply(before))
			}
		})
	}
}
