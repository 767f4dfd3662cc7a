package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/payload"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/tenant"
	"github.com/steptable/steptable/internal/text"
)

// sendBroadcast carries out a signal that an instance has thrown. It stays within the thrower's tenant.
func (tx *Tx) sendBroadcast(from *Instance, order machine.FamilyOrder) error {
	id, _ := machine.Keys(from.ID, order.Run, nil)
	_, err := tx.inTenantsShards(tenant.Of(from.Key), func(tx *Tx) (int, error) {
		return tx.throw(Signal{Name: order.Broadcast.Name, ID: id, Body: order.Broadcast.Body}, tenant.Of(from.Key), from.ID)
	})
	if errors.Is(err, payload.ErrTooLarge) {
		return fmt.Errorf("%w: %w", pg.ErrUnstorable, err)
	}
	if err != nil || from.Parent.ID == "" {
		return err
	}
	// The thrower may end in this same write, and its parent must see the signal first.
	_, err = tx.Exec(`UPDATE {s}.process_inbox SET created_at = {at $3} WHERE instance_id = $1 AND delivered_at IS NULL AND message_id = $2`,
		from.Parent.ID, id, order.At-1)
	return err
}

// inTenantsShards adds up what f returns for each shard that a tenant's instances can be in.
func (tx *Tx) inTenantsShards(name string, f func(*Tx) (int, error)) (total int, _ error) {
	for _, s := range tx.Store.Within(&tenant.Scope{Tenants: []string{name}}, "") {
		n, err := f(tx.On(s))
		if err != nil {
			return 0, err
		}
		total += n
	}
	return total, nil
}

// throw fires the signal events that listen for s in a tenant's instances, but for
// the one with the id except, and starts the processes that begin on it. s needs no
// process or key. It returns how many instances it has reached or started.
func (tx *Tx) throw(s Signal, ofTenant, except string) (reached int, _ error) {
	ids, err := tx.VersionIDs()
	if err != nil {
		return 0, err
	}
	for _, id := range ids {
		v, err := tx.Version(id)
		if err != nil && !Unreadable(err) {
			return 0, err
		}
		if err != nil || !v.Graph.HasBroadcast(s.Name) {
			continue
		}
		// One that is behind may have begun to listen by now. Its timeline decides.
		now, err := tx.Now()
		if err != nil {
			return 0, err
		}
		listeners, err := tx.appendLive(nil, v, func(i *Instance) bool {
			return i.ID != except && tenant.Of(i.Key) == ofTenant && (i.State.WaitsFor(i.Graph, s.Name) || i.State.Behind(i.Graph, now, false) != 0)
		})
		if err != nil {
			return 0, err
		}
		for _, to := range listeners {
			s.Process, s.Key = to.Process, to.Key
			if _, err := tx.Signal(s); err == nil {
				reached++
			} else if !errors.Is(err, ErrFinished) {
				return 0, err
			}
		}
	}
	started, err := tx.startOnBroadcast(s, ofTenant, "")
	return reached + started, err
}

// startOnBroadcast starts the processes that begin on s, or of those only the one named.
func (tx *Tx) startOnBroadcast(s Signal, ofTenant, only string) (count int, _ error) {
	s.Key = tenant.Key(ofTenant, text.Cut(s.Name, 60)+"@"+text.Cut(s.ID, 80))
	if tx.Store.ForKey(s.Key) != tx.Store {
		return 0, nil // the key's own shard does it
	}
	versions, err := tx.CurrentVersions()
	if err != nil {
		return 0, err
	}
	for _, v := range versions {
		if only != "" && v.Process != only || !slices.ContainsFunc(v.Graph.Starters, func(starter graph.Starter) bool { return starter.Broadcast && starter.Signal == s.Name }) {
			continue
		}
		s.Process = v.Process
		_, err := tx.SignalWithStart(Origin{Version: v, Actor: s.Actor}, Start{ID: NewID(), Key: s.Key, Payload: json.RawMessage("{}")}, s)
		if err != nil && !errors.Is(err, ErrFinished) {
			return 0, err
		}
		count++
	}
	return count, nil
}
