package bank

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/steptable/steptable/steps"
)

// Client is how a step reaches a [Ledger].
type Client struct {
	url  string
	http http.Client
}

// NewClient returns a client of the ledger that is served at url.
func NewClient(url string) *Client {
	return &Client{url: url, http: http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 500}}}
}

func (c *Client) post(ctx context.Context, p Posting, decline bool) error {
	return c.send(ctx, request{Key: steps.From(ctx).IdempotencyKey, Posting: p, Decline: decline})
}

func (c *Client) reverse(ctx context.Context, p Posting) error {
	return c.send(ctx, request{Key: steps.From(ctx).ForwardKey, Posting: p, Reverse: true})
}

func (c *Client) send(ctx context.Context, r request) error {
	body, err := json.Marshal(r)
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	reply, err := c.http.Do(req)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	switch reply.StatusCode {
	case http.StatusOK:
		return nil
	case http.StatusPaymentRequired:
		return steps.Reject("declined")
	}
	return fmt.Errorf("the ledger answered %s", reply.Status)
}
