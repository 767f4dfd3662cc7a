package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

func TestWrongPasswordsAreThrottled(t *testing.T) {
	accounts, err := parseUsers("test", "ann:client:a long password\nbob:viewer:a long password")
	if err != nil {
		t.Fatal(err)
	}
	now := time.Now()
	site := newThrottle(accounts, func() time.Time { return now }).guard(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	want := func(status int, name, password, from string) {
		t.Helper()
		r, w := httptest.NewRequest(http.MethodGet, "/", nil), httptest.NewRecorder()
		r.RemoteAddr = from
		r.SetBasicAuth(name, password)
		if site.ServeHTTP(w, r); w.Code != status || status == 429 && w.Header().Get("Retry-After") != "6" {
			t.Fatalf("%s from %s: %d, retry after %q", name, from, w.Code, w.Header().Get("Retry-After"))
		}
	}
	for range 100 {
		want(200, "ann", "a long password", "[2001:db8::1]:1")
	}
	for i := range freeGuesses {
		want(200, "ann", "wrong", fmt.Sprintf("[2001:db8::%d]:1", i))
		want(200, "nobody", "wrong", "192.0.2.1:1")
	}
	want(429, "ann", "a long password", "[2001:db8::99]:2")
	want(429, "nobody", "wrong", "192.0.2.1:2")
	want(200, "bob", "a long password", "192.0.2.1:1")
	now = now.Add(guessEvery)
	want(200, "ann", "a long password", "[2001:db8::1]:1")
	want(200, "ann", "wrong", "[2001:db8::1]:1")
	want(429, "ann", "wrong", "[2001:db8::1]:1")
}
