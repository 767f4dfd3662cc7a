package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/steptable/steptable/steps"
)

// Subscription is the payload of one billing period.
type Subscription struct {
	Customer string `json:"customer"`
	Card     string `json:"card"`
	Cents    int    `json:"cents"`
	// Began is the first billing date. Later ones count from it, so that they never drift.
	Began time.Time `json:"began"`
	// Period counts from 0.
	Period   int `json:"period"`
	Declines int `json:"declines,omitempty"`
}

var (
	// CardUpdated carries the customer's new card.
	CardUpdated = steps.NewSignal[string]("card updated")
	// Unsubscribed ends the subscription before its next bill.
	Unsubscribed = steps.NewSignal[struct{}]("unsubscribed")
)

const maxDeclines = 3

// Billing holds what the steps need.
type Billing struct {
	Bank *Bank
	Mail func(customer, text string)
	// Grace is how long a declined customer has before the card is tried again.
	Grace time.Duration
	// BillingDate returns the start of a period.
	BillingDate func(began time.Time, period int) time.Time
}

// Definition bills one period and then hands over to itself. So an instance's
// history stays short, and each period runs on the newest version.
func (b *Billing) Definition() steps.Definition[Subscription] {
	unsubscribed := steps.On(Unsubscribed, nil, steps.End[Subscription]("unsubscribed"))
	cardUpdated := steps.On(CardUpdated, func(s *Subscription, card string) { s.Card = card })

	return steps.Define("subscription",
		steps.Loop("still unpaid",
			steps.Call("charge", b.charge).OnReject(
				steps.Call("send reminder", b.remind),
				steps.If("out of patience", func(s *Subscription) bool { return s.Declines >= maxDeclines },
					steps.Call("suspend", b.suspend),
					steps.End[Subscription]("unpaid"),
				),
				steps.Wait("grace", cardUpdated, unsubscribed).Timeout(b.Grace),
			),
		).While(func(s *Subscription) bool { return s.Declines > 0 }),

		steps.Loop("until the next bill",
			steps.Wait("paid up", cardUpdated, unsubscribed,
				steps.Until(b.nextBill, steps.HandOver("renew", steps.Named[Subscription]("subscription"), nextPeriod)),
			),
		),
	)
}

func (b *Billing) charge(ctx context.Context, s *Subscription) error {
	err := b.Bank.Charge(steps.From(ctx).IdempotencyKey, s.Card, s.Cents)
	if errors.Is(err, errDeclined) {
		return steps.Reject("declined")
	}
	s.Declines = 0 // kept only if err is nil
	return err
}

func (b *Billing) remind(_ context.Context, s *Subscription) error {
	s.Declines++
	b.Mail(s.Customer, fmt.Sprintf("your card was declined (%d of %d)", s.Declines, maxDeclines))
	return nil
}

func (b *Billing) suspend(_ context.Context, s *Subscription) error {
	b.Mail(s.Customer, "your account is suspended")
	return nil
}

func (b *Billing) nextBill(s *Subscription) time.Time { return b.BillingDate(s.Began, s.Period+1) }

func nextPeriod(s *Subscription) Subscription {
	next := *s
	next.Period++
	return next
}

// monthly is the same day of a later month, or the last day of a shorter one.
func monthly(began time.Time, period int) time.Time {
	date := began.AddDate(0, period, 0)
	if date.Day() != began.Day() {
		return date.AddDate(0, 0, -date.Day())
	}
	return date
}
