// Designer lets the people of a small company build approval flows and file requests.
//
//	go run ./examples/designer
//
// It uses the schema "designer" in DATABASE_URL if that is set, and otherwise a
// throwaway PostgreSQL. What the service offers to designers is in company.go.
package main

import (
	"context"
	"database/sql"
	"fmt"
	"net"
	"os"

	"github.com/steptable/steptable/examples/internal/demo"
)

func main() {
	demo.MainWithPort(func(ctx context.Context, db *sql.DB, listener net.Listener) error {
		c, err := openCompany(ctx, db, "designer", os.Stdout)
		if err != nil {
			return err
		}
		fmt.Printf("Choose who to be at http://%s/\nPress Ctrl-C to stop.\n", listener.Addr())
		return c.serve(ctx, listener)
	})
}

func (c *company) serve(ctx context.Context, listener net.Listener) error {
	site, err := c.site()
	if err != nil {
		return err
	}
	return demo.Serve(ctx, listener, site, c.engine.Run)
}
