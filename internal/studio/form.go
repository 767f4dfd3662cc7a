package studio

import (
	"cmp"

	"github.com/steptable/steptable/internal/flow"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/text"
)

// Published is a flow's latest release, as far as requests need it.
type Published struct {
	Key, Name, Description string
	// Prefix begins its requests' business keys. It is empty if it takes no requests.
	Prefix   string
	Starters []flow.Person
}

func (r row) published() Published {
	return Published{r.Key, cmp.Or(r.Published.Name, r.Key), r.Published.Description, r.Published.Prefix, r.Published.Starters}
}

// PublishedFlows lists the flows by key.
func PublishedFlows(tx *store.Tx) (flows []Published, _ error) {
	rows, err := allRows(tx)
	for _, r := range rows {
		if r.Kind == Flow {
			flows = append(flows, r.published())
		}
	}
	return flows, err
}

// PublishedFlow reads one flow.
func PublishedFlow(tx *store.Tx, key string) (Published, error) {
	r, err := readRow(tx, ID{Flow, key})
	return r.published(), err
}

// HoldFlow keeps a flow from being published until tx ends.
func HoldFlow(tx *store.Tx, key string) error {
	defer tx.Unconfine()()
	if text.NameFault(key) != "" {
		return nil // reading it says so
	}
	_, err := tx.Exec(`SELECT FROM {s}.process_design WHERE kind = $1 AND key = $2 FOR KEY SHARE`, Flow, key)
	return err
}
