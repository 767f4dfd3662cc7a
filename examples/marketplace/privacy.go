package main

import (
	"context"
	"errors"
	"strings"

	"github.com/steptable/steptable/orchestrator"
)

// The tenants: two markets that one service runs.
const (
	north = "north"
	south = "south"
)

// exampleKey is public, so it protects nothing. Make your own with `openssl rand -base64 32`.
const exampleKey = "example:dGhpcyBrZXkgaXMgb25seSBmb3IgdGhlIGV4YW1wbGU="

// neighbour has the same buyer order from the other market, which gives the order the same number.
func (s *story) neighbour(ctx context.Context, key string) error {
	if _, err := s.orders.ForTenant(south).Start(ctx, key, basket); err != nil {
		return err
	}
	for _, market := range []string{north, south} {
		// A console does this for an actor with a Scope.
		support := orchestrator.Confine(ctx, orchestrator.Scope{Tenants: []string{market}})
		page, err := s.engine.List(support, orchestrator.Filter{KeyPrefix: key}, "", 0)
		if err != nil {
			return err
		}
		var found []string
		for _, i := range page.Instances {
			found = append(found, i.Process)
		}
		s.say("Support of the %s market searches for %s, and finds: %s.", market, key, strings.Join(found, ", "))
	}
	return nil
}

// peek reads the table as somebody with a backup could.
func (s *story) peek(ctx context.Context, key string) error {
	order, err := s.orders.Get(ctx, key)
	if err != nil {
		return err
	}
	var stored string
	if err := s.db.QueryRowContext(ctx, `SELECT payload FROM `+s.schema+`.process_instance WHERE id = $1`, order.ID).Scan(&stored); err != nil {
		return err
	}
	s.say("The service reads %s. The table has %.40s…", order.Payload.Email, stored)
	return nil
}

// forget erases the buyer in each market, by the label of her address.
func (s *story) forget(ctx context.Context, key string) error {
	request := orchestrator.Erasure{Tenant: north, LabelName: "email", LabelValue: basket.Email, Actor: "privacy officer", Reason: "ticket 4711"}
	erased, err := s.engine.Erase(ctx, request)
	if err != nil {
		return err
	}
	again, err := s.orders.Start(ctx, key, basket)
	if err != nil {
		return err
	}
	s.say("The buyer asks to be forgotten. The north market erases %d instances. A replayed start creates another: %t.", erased.Instances, again.Created)

	request.Tenant = south
	if _, err = s.engine.Erase(ctx, request); !errors.Is(err, orchestrator.ErrRefused) {
		return errors.Join(errors.New("a live order should not have been erased"), err)
	}
	s.say("The south market is %v.", err)
	orders := s.orders.ForTenant(south)
	if err := orders.Cancel(ctx, key, "the buyer is leaving"); err != nil {
		return err
	}
	if _, err := orders.Await(ctx, key); !errors.Is(err, orchestrator.ErrCancelled) {
		return errors.Join(errors.New("the order should have been cancelled"), err)
	}
	if erased, err = s.engine.Erase(ctx, request); err == nil {
		s.say("It cancels her order, and then erases %d.", erased.Instances)
	}
	return err
}
