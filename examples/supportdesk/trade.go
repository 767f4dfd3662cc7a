package main

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/steptable/steptable/orchestrator"
)

func key(number int) string { return strconv.Itoa(number) }

func orderNumbered(number int) Order {
	goods := []Order{{Item: "espresso machine", Cents: 34_900}, {Item: "teapot", Cents: 2_450}, {Item: "six mugs", Cents: 4_200}}
	addresses := []Address{{"Leeds", "LS1 4AP"}, {"York", "YO1 7HH"}, {"Bath", "BA1 1LT"}, {"Hull", "HU1 2AA"}}
	order := goods[(number+2)%len(goods)]
	order.Card, order.Address = "4242 4242 4242 4242", addresses[number%len(addresses)]
	return order
}

// trade gets the tour's orders stuck, calls ready, and then places an order every few seconds.
func (s *shop) trade(ctx context.Context, ready func()) error {
	if err := s.getStuck(ctx); err != nil {
		return err
	}
	ready()
	for number := 1050; ; number++ {
		started, err := s.checkout.Start(ctx, key(number), orderNumbered(number))
		if err != nil {
			return err
		}
		if started.Created { // otherwise it is from an earlier run on the same database
			select {
			case <-ctx.Done():
				return nil
			case <-time.After(4 * time.Second):
			}
		}
		if err := s.collectRepaired(ctx); err != nil {
			return err
		}
		if collected := number - 3; collected >= 1050 {
			err := s.checkout.Signal(ctx, key(collected), pickedUp.With("courier", struct{}{}))
			if err != nil && !errors.Is(err, orchestrator.ErrFinished) {
				return err
			}
		}
	}
}

// collectRepaired is the courier coming for the tour's orders that are ready. The message about 1048 stays lost.
func (s *shop) collectRepaired(ctx context.Context) error {
	for _, number := range []int{1042, 1043, 1044, 1045, 1046, 1047} {
		order, err := s.checkout.Get(ctx, key(number))
		if err == nil && order.CurrentStep == "await pickup" {
			err = s.checkout.Signal(ctx, key(number), pickedUp.With("courier", struct{}{}))
		}
		if err != nil && !errors.Is(err, orchestrator.ErrFinished) && !errors.Is(err, orchestrator.ErrNotFound) {
			return err
		}
	}
	return nil
}

func (s *shop) getStuck(ctx context.Context) error {
	outage := map[int]Order{}
	for number := 1042; number <= 1046; number++ {
		outage[number] = orderNumbered(number)
	}
	s.gatewayDown.Store(true)
	if err := s.place(ctx, outage); err != nil {
		return err
	}
	s.gatewayDown.Store(false)

	noPostcode, undeliverable := orderNumbered(1047), orderNumbered(1049)
	noPostcode.Address.Postcode, undeliverable.Address.Town = "", "Atlantis"
	if _, err := s.checkout.Start(ctx, key(1048), orderNumbered(1048)); err != nil {
		return err
	}
	s.refundsDown.Store(true)
	defer s.refundsDown.Store(false)
	return s.place(ctx, map[int]Order{1047: noPostcode, 1049: undeliverable})
}

// place starts orders, and waits until the new ones have parked.
func (s *shop) place(ctx context.Context, orders map[int]Order) error {
	var created []string
	for number, order := range orders {
		started, err := s.checkout.Start(ctx, key(number), order)
		if err != nil {
			return err
		}
		if started.Created {
			created = append(created, key(number))
		}
	}
	for _, businessKey := range created {
		if _, err := s.checkout.Await(ctx, businessKey); !errors.Is(err, orchestrator.ErrParked) {
			return err
		}
	}
	return nil
}
