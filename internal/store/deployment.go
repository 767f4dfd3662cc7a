package store

import (
	"time"

	"github.com/steptable/steptable/internal/pg"
)

// Deployer is one call that deploys a file. Actor is "" if the service itself made it.
type Deployer struct{ Request, Actor string }

// RecordDeployment notes a version that has just been registered. A service that
// deploys its files at every start leaves a record only when the version changes.
// The first shard keeps the records.
func (tx *Tx) RecordDeployment(by Deployer, v VersionID, decision bool) error {
	_, err := tx.On(tx.Store.shards[0]).Exec(`
		INSERT INTO {s}.process_deployment (request, deployed_at, version, decision, process, actor)
		SELECT $1::uuid, {now}, $2::int, $3::bool, $4::text, nullif($5::text, '') WHERE NOT EXISTS (
			SELECT FROM (SELECT request, version FROM {s}.process_deployment WHERE process = $4 AND decision = $3 ORDER BY id DESC LIMIT 1) latest
			WHERE latest.request = $1 OR latest.version = $2 AND $5 = '')`, by.Request, v.Number, decision, v.Process, by.Actor)
	return err
}

// Deployment is a row of process_deployment.
type Deployment struct {
	ID int64
	VersionID
	Decision bool
	Actor    string
	At       time.Time
}

// Deployments returns up to limit that precede before, newest first; only actor's, unless that is "".
func (tx *Tx) Deployments(before int64, actor string, limit int) ([]Deployment, error) {
	return pg.Select[Deployment](tx.On(tx.Store.shards[0]), `
		SELECT id, process, version, decision, coalesce(actor, '') AS actor, deployed_at AS at FROM {s}.process_deployment
		WHERE id < $1 AND ($2 = '' OR lower(actor) = lower($2)) ORDER BY id DESC LIMIT $3`, before, actor, limit)
}
