package bank

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/steptable/steptable/encryption"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

// Process is the saga's name.
const Process = "transfer"

// AdviceProcess is started by a worker, so that its instances are born leased. Its keys are the transfers'.
const AdviceProcess = "advice"

// The steps that the operator and the audit refer to.
const (
	StepBook    = "book"
	StepDebit   = "debit"
	StepLevy    = "levy"
	StepCredit  = "credit"
	StepFee     = "fee"
	StepCoolOff = "cool off"
	StepClear   = "clear"
	StepSettle  = "settle"
	StepAdvise  = "advise"
)

// BookingTable takes the effects of Tx steps. It has no key, so that one which happens twice shows.
const BookingTable = `CREATE TABLE IF NOT EXISTS booking (saga text NOT NULL, step text NOT NULL, undo boolean NOT NULL)`

// Confirmed carries Secret and its own message id as its body.
var Confirmed = steps.NewSignal[string]("confirmed")

// Scanned is sent to the label named Label. Its body is one of Scans.
var Scanned = steps.NewSignal[string]("scanned")

// Label is the name of the saga's label.
const Label = "reference"

// Annotate adds a remark to a transfer, and answers with its number, from 1.
var Annotate = steps.NewQuestion[string, int]("annotate")

// RefusedRemark is one that the reply adds and then refuses.
const RefusedRemark = Secret + "refused"

// Transfer is the saga's payload.
type Transfer struct {
	Order
	// Receipts holds each posting's idempotency key. Parallel branches write to it.
	Receipts  map[string]string `json:"receipts"`
	Confirmed []string          `json:"confirmed,omitempty"`
	Approvals int               `json:"approvals,omitempty"`
	Reference string            `json:"reference,omitempty"`
	Scanned   []string          `json:"scanned,omitempty"`
	Remarks   []string          `json:"remarks,omitempty"`
}

// Release is a build of the service.
type Release string

// The releases. RolledBack is Original with the code that Changed's instances still need.
const (
	Original   Release = "original"
	Changed    Release = "changed"
	RolledBack Release = "rolled-back"
)

// Keys returns the release's encryption keys. Changed encrypts with the one that the others only read.
func (r Release) Keys() encryption.Local {
	keys := encryption.Local{{Name: "old", Secret: bytes.Repeat([]byte{1}, 32)}, {Name: "new", Secret: bytes.Repeat([]byte{2}, 32)}}
	if r == Changed {
		slices.Reverse(keys)
	}
	return keys
}

var retry = steps.Backoff{Attempts: 3, Initial: 20 * time.Millisecond}

// Definition returns the saga as a release has it.
func Definition(release Release, layout Layout, ledger *Client, advices *orchestrator.Process[Advice]) steps.Definition[Transfer] {
	postAs := func(name, step string) steps.Action[Transfer] {
		return steps.Call(name, func(ctx context.Context, t *Transfer) error {
			t.Receipts[step] = steps.From(ctx).IdempotencyKey
			if step == StepDebit && t.Traced {
				t.Reference = t.LabelValue()
			}
			return ledger.post(ctx, t.Postings()[step], t.RejectAt == step)
		}).Undo(func(ctx context.Context, t *Transfer) error {
			return ledger.reverse(ctx, t.Postings()[step])
		}).Retry(retry).UndoRetry(retry)
	}
	post := func(step string) steps.Action[Transfer] { return postAs(step, step) }
	var fee steps.Step[Transfer] = post(StepFee)
	if layout.HasLimits() {
		fee = steps.If[Transfer]("limited?", func(t *Transfer) bool { return t.Limited },
			postAs("limited fee", StepFee).Limit(steps.Limit{Name: "fees", AtOnce: 8})).Else(fee)
	}
	path := []steps.Step[Transfer]{
		steps.If[Transfer]("to be booked?", func(t *Transfer) bool { return t.Booked },
			// Consecutive Tx steps begin and commit in a way of their own.
			steps.Tx("open the books", leaveBooks).Retry(retry),
			booking(StepBook, func(t *Transfer) (string, string) { return t.Key, StepBook }),
			steps.Tx("close the books", leaveBooks).Retry(retry)),
		post(StepDebit),
	}
	if release == Changed {
		path = append(path, post(StepLevy))
	}
	path = append(path, steps.Parallel[Transfer]("pay", post(StepCredit), fee), extras(ledger),
		steps.Call(StepSettle, func(ctx context.Context, t *Transfer) (err error) {
			if err = settle(ctx, t); err == nil && t.Advised {
				_, err = advices.ForTenant(t.Tenant).Start(ctx, t.Key, Advice{t.Key})
			}
			return err
		}).Retry(retry))
	definition := steps.Define(Process, path...).Label(Label, "reference").Meanwhile(steps.Reply(Annotate, annotate))
	if release == RolledBack {
		return definition.Retired(post(StepLevy))
	}
	return definition
}

// extras is the part of the saga that only some orders take.
func extras(ledger *Client) steps.Step[Transfer] {
	unconfirmed := func(t *Transfer) bool { return len(t.Confirmed) < t.Confirmations }
	confirm := func(t *Transfer, body string) { t.Confirmed = append(t.Confirmed, strings.TrimPrefix(body, Secret)) }
	unscanned := func(t *Transfer) bool { return t.Traced && len(t.Scanned) < len(Scans) }
	scan := func(t *Transfer, where string) { t.Scanned = append(t.Scanned, where) }
	unusual := func(t *Transfer) bool {
		return t.Legs != nil || t.Confirmations > 0 || t.NeedsApproval || t.CoolsOff || t.Traced || t.Cleared
	}
	approve := func(t *Transfer, _ steps.Answer[struct{}]) error {
		t.Approvals++
		return nil
	}
	return steps.If[Transfer]("unusual?", unusual,
		steps.Each("legs", legDefinition(ledger), 2, legsOf, nil),
		steps.If[Transfer]("to be cleared?", func(t *Transfer) bool { return t.Cleared },
			steps.External[Transfer](StepClear, StepClear).UndoExternal(topicUnclear).Retry(retry)),
		steps.If[Transfer]("to be scanned?", unscanned,
			steps.Loop[Transfer]("scans", steps.Wait("scan", steps.On(Scanned, scan))).While(unscanned)),
		steps.If[Transfer]("to be confirmed?", unconfirmed,
			steps.Loop[Transfer]("confirmations", steps.Wait("confirmation", steps.On(Confirmed, confirm))).While(unconfirmed)),
		steps.If[Transfer]("to be approved?", func(t *Transfer) bool { return t.NeedsApproval }, steps.Task("approve", approve)),
		// Longer than any run, so the operator must fire it.
		steps.If("to cool off?", func(t *Transfer) bool { return t.CoolsOff }, steps.Sleep[Transfer](StepCoolOff, 24*time.Hour)),
	)
}

func annotate(_ context.Context, t *Transfer, remark string) (int, error) {
	t.Remarks = append(t.Remarks, remark)
	if remark == RefusedRemark {
		return 0, steps.Reject("not polite")
	}
	return len(t.Remarks), nil
}

func settle(ctx context.Context, t *Transfer) error {
	switch {
	case t.Jams && steps.From(ctx).Attempt == 1:
		return steps.Park(errors.New("jammed"))
	case t.RejectAt == StepSettle:
		return steps.Reject("not settled")
	}
	return nil
}

type leg struct {
	Posting
	Declined bool `json:"declined,omitempty"`
}

func legsOf(t *Transfer) []leg {
	legs := make([]leg, len(t.Legs))
	for i := range legs {
		legs[i] = leg{t.Postings()[legName(i)], t.RejectAt == legName(i)}
	}
	return legs
}

func legDefinition(ledger *Client) steps.Definition[leg] {
	return steps.Define[leg]("leg",
		batchBooking("book leg", func(l *leg) (string, string) { return l.Saga, l.Step }),
		steps.Call("pay leg", func(ctx context.Context, l *leg) error { return ledger.post(ctx, l.Posting, l.Declined) }).
			Undo(func(ctx context.Context, l *leg) error { return ledger.reverse(ctx, l.Posting) }).Retry(retry).UndoRetry(retry),
	)
}

// Advice is the payload of AdviceProcess.
type Advice struct {
	Saga string `json:"saga"`
}

// AdviceDefinition books one row.
func AdviceDefinition() steps.Definition[Advice] {
	return steps.Define[Advice](AdviceProcess, batchBooking(StepAdvise, func(a *Advice) (string, string) { return a.Saga, StepAdvise }))
}

func leaveBooks(context.Context, *sqlx.Tx, *Transfer) error { return nil }

func insertBooking[P any](of func(*P) (saga, step string), undo bool) func(context.Context, *sqlx.Tx, *P) error {
	return func(ctx context.Context, tx *sqlx.Tx, p *P) error {
		saga, step := of(p)
		_, err := tx.ExecContext(ctx, `INSERT INTO booking VALUES ($1, $2, $3)`, saga, step, undo)
		return err
	}
}

func booking[P any](name string, of func(*P) (saga, step string)) steps.Action[P] {
	return steps.Tx(name, insertBooking(of, false)).UndoTx(insertBooking(of, true)).Retry(retry).UndoRetry(retry)
}

// batchBooking fails one batch in ten after its inserts, so that batches are split and run again.
func batchBooking[P any](name string, of func(*P) (saga, step string)) steps.Action[P] {
	return steps.TxBatch(name, 50, func(ctx context.Context, tx *sqlx.Tx, items []*P) error {
		for _, p := range items {
			if err := insertBooking(of, false)(ctx, tx, p); err != nil {
				return err
			}
		}
		if rand.IntN(10) == 0 {
			return errors.New("the books are busy")
		}
		return nil
	}).UndoTx(insertBooking(of, true)).Retry(retry).UndoRetry(retry)
}
