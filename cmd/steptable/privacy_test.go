package main

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/steptable/steptable/encryption"
	"github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/orchestrator"
)

func TestTenantsKeysAndAnErasure(t *testing.T) {
	d := newDesk(t)
	d.service("checkout", "await pickup")
	for _, tenant := range []string{"acme", "globex"} {
		d.want(0, "Started", "start", "checkout", "1001", "--tenant", tenant, "--payload", `{"email": "zelda@`+tenant+`.example"}`)
	}
	d.want(exitFailure, "--tenant", "show", "1001")
	d.want(0, "1001 (globex)", "list")
	d.want(0, "1\n", "list", "--count", "--tenant", "acme")
	d.want(0, "0\n", "list", "--count", "--tenant", "")

	d.want(exitUsage, "STEPTABLE_KEYS is not set", "encrypt")
	d.env["STEPTABLE_KEYS"] = "k1:short"
	d.want(exitUsage, "STEPTABLE_KEYS", "list")
	keys := "k1:" + base64.StdEncoding.EncodeToString(encryption.NewKey("").Secret)
	d.env["STEPTABLE_KEYS"] = keys
	d.want(0, "Encrypted 4 rows", "encrypt")
	delete(d.env, "STEPTABLE_KEYS")
	d.want(exitFailure, `encrypted with key "k1"`, "show", "1001", "--tenant", "acme")
	d.want(exitFailure, "STEPTABLE_KEYS", "start", "checkout", "in the clear", "--tenant", "new")
	d.env["STEPTABLE_KEYS"] = keys
	d.want(0, "zelda@acme.example", "show", "1001", "--tenant", "acme")

	erase := []string{"erase", "1001", "--tenant", "acme", "--reason", "ticket 7"}
	d.want(exitFailure, "cancel or terminate", append(erase, "--yes")...)
	d.want(0, "CANCELLED", "terminate", "1001", "--tenant", "acme", "--reason", "zelda asked")
	d.want(exitFailure, "add --yes to erase, for good, 1 instance", erase...)
	d.want(exitUsage, "either a key or --label", "erase")
	d.want(exitFailure, "with that label", "erase", "--label", "email=nobody", "--tenant", "acme")
	d.want(exitUsage, "--reason", "erase", "1001", "--tenant", "acme", "--yes")
	if erased := decoded[orchestrator.Erased](d, 0, append(erase, "--yes")...); erased.Instances != 1 {
		t.Errorf("erased %+v", erased)
	}
	if shown := d.want(0, "erased by ana", "show", "1001", "--tenant", "acme"); strings.Contains(shown, "zelda") {
		t.Errorf("after the erasure: %s", shown)
	}
	d.want(0, "zelda@globex.example", "show", "1001", "--tenant", "globex")
}

func TestAUserCanBeConfinedToATenant(t *testing.T) {
	accounts, err := parseUsers("test", "ann:Admin @ Acme:a long password\nbob:worker@acme:a long password\ncy:client@acme:a long password")
	enginetest.Check(t, err)
	as := func(name string) *http.Request {
		r := httptest.NewRequestWithContext(t.Context(), "GET", "/", nil)
		r.SetBasicAuth(name, "a long password")
		return r
	}
	enginetest.Equal(t, "the person", enginetest.Must(accounts.person(as("ann"))).Scope.Tenants, []string{"Acme"})
	enginetest.Equal(t, "the worker", enginetest.Must(accounts.worker(as("bob"))).Scope.Tenants, []string{"acme"})
	enginetest.Equal(t, "the client", enginetest.Must(accounts.client(as("cy"))).Tenant, "acme")
	_, err = parseUsers("test", "ann:admin@:a long password")
	enginetest.Mentions(t, fmt.Sprint(err), "tenant")
}
