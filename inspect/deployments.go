package inspect

import (
	"context"
	"math"
	"strings"
	"time"

	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/text"
)

// Deployment is a file's process, or its decision, becoming the current version.
type Deployment struct {
	// Name is the process's, or with Decision the decision's key.
	Name     string `json:"name"`
	Decision bool   `json:"decision,omitempty"`
	Version  int    `json:"version"`
	// Actor is empty if the service deployed the file itself.
	Actor      string    `json:"actor,omitempty"`
	DeployedAt time.Time `json:"deployed_at"`
}

// Deployments is a page of up to 50 deployments, the newest first.
type Deployments struct {
	Deployments []Deployment `json:"deployments"`
	// Earlier is the value of before that gives the next page, or 0 on the last.
	Earlier int64 `json:"earlier,omitempty"`
}

// Deployments is [Inspector.Audit] for deployments, which retention does not delete.
func (in *Inspector) Deployments(ctx context.Context, actor string, before int64) (Deployments, error) {
	if actor = strings.TrimSpace(actor); actor != "" {
		if err := text.CheckName("the actor", actor); err != nil {
			return Deployments{}, err
		}
	}
	if before <= 0 {
		before = math.MaxInt64
	}
	rows, err := store.InTx(ctx, in.store, pg.Read, func(tx *store.Tx) ([]store.Deployment, error) { return tx.Deployments(before, actor, maxListed+1) })
	page := Deployments{Deployments: each(firstListed(rows), func(d store.Deployment) Deployment {
		return Deployment{d.Process, d.Decision, d.Number, d.Actor, d.At.UTC()}
	})}
	if len(rows) > maxListed {
		page.Earlier = rows[maxListed-1].ID
	}
	return page, err
}
