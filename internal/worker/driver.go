package worker

import (
	"context"
	"fmt"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/handler"
)

// checkDriver refuses a program with a step whose kind of transaction this engine cannot give.
func (w *Worker) checkDriver(ctx context.Context, program *handler.Program) error {
	if len(program.NeedPgx) == 0 {
		return nil
	}
	onPgx, err := w.Store.OnPgx(ctx)
	if err != nil || onPgx {
		return err
	}
	return fmt.Errorf("%w: step %q of process %q takes a pgx.Tx, but this engine's driver is not pgx, or is wrapped; make the engine with pgxdriver.New, or the step with steps.Tx",
		graph.ErrInvalid, program.NeedPgx[0], program.Graph.Process)
}
