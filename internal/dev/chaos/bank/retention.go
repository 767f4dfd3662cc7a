package bank

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/steptable/steptable/sweeper"
)

// Retention is short so that sagas are deleted while faults go on.
const Retention = 10 * time.Second

// Sweeping returns the settings of a sweeper that sends what it deletes to an archive. With no URL it deletes nothing.
func Sweeping(archiveURL string, grace time.Duration) sweeper.Config {
	config := sweeper.Config{Schedule: "* * * * *", Grace: grace}
	if archiveURL == "" {
		return config
	}
	config.Retention, config.Schedule, config.PruneSchedule = Retention, "@every 5s", "@every 3s"
	config.Archive = func(ctx context.Context, instances []sweeper.Archived) error {
		body, err := json.Marshal(instances)
		if err != nil {
			return err
		}
		req, err := http.NewRequestWithContext(ctx, http.MethodPost, archiveURL, bytes.NewReader(body))
		if err != nil {
			return err
		}
		reply, err := http.DefaultClient.Do(req)
		if err != nil {
			return err
		}
		defer reply.Body.Close()
		if reply.StatusCode != http.StatusOK {
			return fmt.Errorf("the archive answered %s", reply.Status)
		}
		return nil
	}
	return config
}
