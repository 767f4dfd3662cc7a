package web

import (
	"regexp"
	"slices"
	"strings"

	"github.com/steptable/steptable/orchestrator"
)

var (
	dottedName  = regexp.MustCompile(`[\pL_][\pL\pN_]*(?:\.[\pL_][\pL\pN_]*)*`)
	plainFields = regexp.MustCompile(`^[\pL\pN_. ]*$`)
)

// decided hides an input by the field that it reads. One that is computed could tell of any field, so it is always hidden.
func (d Redactor) decided(decision *orchestrator.Decided) {
	if decision == nil {
		return
	}
	anyHidden := false
	for i, input := range decision.Inputs {
		at, _ := d.down(strings.Split(input.Expression, "."))
		shown := at.Document(input.Value)
		if !plainFields.MatchString(input.Expression) || slices.ContainsFunc(dottedName.FindAllString(input.Expression, -1), func(path string) bool {
			at, _ := d.down(strings.Split(path, "."))
			return at.hidden()
		}) {
			shown = EncodeJSON(Placeholder)
		}
		decision.Inputs[i].Value, anyHidden = shown, anyHidden || strings.Contains(string(shown), Placeholder)
	}
	// The output may repeat an input.
	if decision.Output = d.into(decision.Key).Document(decision.Output); anyHidden && decision.Output != nil {
		decision.Output = EncodeJSON(Placeholder)
	}
}
