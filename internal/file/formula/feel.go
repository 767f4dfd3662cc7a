package formula

import (
	"github.com/expr-lang/expr/ast"

	"github.com/steptable/steptable/internal/file/feel"
)

// FEEL reads a FEEL expression that has no leading =. Its code holds the source.
func FEEL(source string) (code string, err error) {
	if len(source) > MaxBytes {
		return "", errTooLong
	}
	return checked("feel("+Quote(source)+")", nil)
}

// feel compiles feel("source").
func (w *rewriter) feel(source string) ast.Node {
	e, err := feel.Parse(source, nil)
	if err != nil {
		return w.refuse("%w", err)
	}
	w.needs.Decisions = append(w.needs.Decisions, e.Decisions...)
	return w.call(func(r *run, _ []Value) (value Value, err error) {
		inner := feel.Run{Now: r.Now, Variables: r.Vars, Decide: r.decide}
		err = inner.Do(func() {
			inner.Spend(budget - r.left)
			value = inner.Export(e.Eval(&inner, nil))
		})
		r.left, r.reason = budget-inner.Spent(), inner.Reason
		return value, err
	})
}
