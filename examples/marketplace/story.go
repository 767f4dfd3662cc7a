package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/steptable/steptable/orchestrator"
)

// story plays the buyer, the warehouse, the carrier and support.
type story struct {
	*Market
	engine *orchestrator.Engine
	// orders are those of the north market.
	orders *orchestrator.Process[Order]
	db     *sql.DB
	schema string
	// url and token are what the carrier was given.
	url, token string

	mu  sync.Mutex
	out io.Writer
}

var basket = Order{Email: "ada@example.com", Address: "1 Old Road", Items: []Item{
	{"bakery", "bread", 400}, {"pottery", "teapot", 3000}, {"bakery", "cake", 1600},
}}

func (s *story) say(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	fmt.Fprintf(s.out, format+"\n", args...)
}

func (s *story) tell(ctx context.Context, key string) error {
	if _, err := s.orders.Start(ctx, key, basket); err != nil {
		return err
	}
	s.say("%s has items from the bakery and the pottery.", key)
	for _, chapter := range []func(context.Context, string) error{s.move, s.ship, s.regret, s.arrive, s.settle, s.neighbour, s.peek, s.forget} {
		if err := chapter(ctx, key); err != nil {
			return err
		}
	}
	return nil
}

func (s *story) move(ctx context.Context, key string) error {
	for _, address := range []string{"PO Box 7", "2 New Street"} {
		answer, err := orchestrator.Ask(ctx, s.orders, key, ChangeAddress.With("move to "+address, address))
		if refusal, ok := errors.AsType[*orchestrator.Refusal](err); ok {
			answer = "no, " + refusal.Reason
		} else if err != nil {
			return err
		}
		s.say("Can it go to %s? %s.", address, answer)
	}
	return nil
}

// ship has the order packed, and then looks for the pottery's parcel as support would.
func (s *story) ship(ctx context.Context, key string) error {
	if err := s.orders.Signal(ctx, key, Packed.With("packed", struct{}{})); err != nil {
		return err
	}
	tracking := trackingNumber(key, "pottery")
	for {
		page, err := s.engine.List(ctx, orchestrator.Filter{LabelValue: tracking}, "", 1)
		if err != nil {
			return err
		}
		if len(page.Instances) > 0 {
			s.say("Support searches for %s, and finds a %s at %q.", tracking, page.Instances[0].Process, page.Instances[0].CurrentStep)
			return nil
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// deliverLocally is a courier so quick that the webhook comes before the shop knows the tracking number.
func (s *story) deliverLocally(ctx context.Context, seller, tracking string) error {
	if seller != "bakery" {
		return nil
	}
	return s.webhook(ctx, seller, tracking)
}

func (s *story) regret(ctx context.Context, key string) error {
	err := s.orders.TryCancel(ctx, key, "the buyer has changed her mind")
	if !errors.Is(err, orchestrator.ErrTooLate) {
		return errors.Join(errors.New("the cancel should have been too late"), err)
	}
	s.say("The buyer tries to cancel: %v.", err)
	return nil
}

func (s *story) arrive(ctx context.Context, key string) error {
	if err := s.webhook(ctx, "pottery", trackingNumber(key, "pottery")); err != nil {
		return err
	}
	order, err := s.orders.Await(ctx, key)
	if err == nil {
		s.say("%d parcels have arrived at %s.", len(order.Payload.Delivered), order.Payload.Address)
	}
	return err
}

func (s *story) settle(ctx context.Context, key string) error {
	for _, seller := range []string{"bakery", "pottery"} {
		if _, err := s.Postings.ForTenant(north).Await(ctx, trackingNumber(key, seller)+" fee"); err != nil {
			return err
		}
		s.say("The %s's ledger: %s.", seller, s.Ledger.Statement(seller))
	}
	return nil
}

// webhook is the carrier's request. All that it knows of the order is a tracking number.
func (s *story) webhook(ctx context.Context, seller, tracking string) error {
	body := fmt.Sprintf(`{"id": "scan of %s", "label": "tracking", "value": "%[1]s", "body": {"signed_by": "Ada"}}`, tracking)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url+"/processes/shipment/signals/delivered", strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+s.token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var answer struct {
		Delivered bool
		Message   string
	}
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil || response.StatusCode != http.StatusAccepted {
		return errors.Join(fmt.Errorf("the webhook got %s: %s", response.Status, answer.Message), err)
	}
	if answer.Delivered {
		s.say("The webhook for the %s's parcel reaches its shipment.", seller)
	} else {
		s.say("The webhook for the %s's parcel comes early, and is kept.", seller)
	}
	return nil
}
