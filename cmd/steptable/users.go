package main

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/steptable/steptable/admin"
	"github.com/steptable/steptable/external"
	"github.com/steptable/steptable/ingress"
	"github.com/steptable/steptable/internal/tenant"
	"github.com/steptable/steptable/internal/text"
	"github.com/steptable/steptable/orchestrator"
)

const (
	shortestPassword = 12
	maxUsersBytes    = 1 << 20
	workerRole       = "worker"
	clientRole       = "client"
	// camundaRole is a worker that may also use Camunda's routes for starts, messages and variables.
	camundaRole = "camunda"
)

// roles gives outside workers and clients no role in the console.
var roles = map[string]admin.Role{"viewer": admin.RoleViewer, "operator": admin.RoleOperator, "admin": admin.RoleAdmin, workerRole: 0, camundaRole: 0, clientRole: 0}

type account struct {
	name, role string
	// tenant is "" for an account that is not confined.
	tenant string
	// secret is a hash, so that comparing takes the same time whatever the password's length.
	secret [sha256.Size]byte
}

// users are the accounts by name.
type users map[string]account

// users reads the named file, or else STEPTABLE_USERS. It returns none only if neither is given.
func (c *cli) users(file string) (users, error) {
	if file == "" {
		if list := c.getenv("STEPTABLE_USERS"); list != "" {
			return parseUsers("STEPTABLE_USERS", list)
		}
		return nil, nil
	}
	data, err := c.readText(file, maxUsersBytes)
	if err != nil {
		return nil, fmt.Errorf("--users: %w", err)
	}
	return parseUsers(file, string(data))
}

// parseUsers never repeats a line in an error, as any part of it may be a password.
func parseUsers(source, list string) (users, error) {
	all := users{}
	for i, line := range strings.Split(list, "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		name, rest, _ := strings.Cut(line, ":")
		role, password, complete := strings.Cut(rest, ":")
		role, owner, confined := strings.Cut(role, "@")
		owner = strings.TrimSpace(owner)
		name, role, password = strings.TrimSpace(name), strings.ToLower(strings.TrimSpace(role)), strings.TrimSpace(password)
		_, known := roles[role]
		_, repeated := all[name]
		fault := ""
		switch {
		case !utf8.ValidString(line):
			fault = "it is not valid UTF-8"
		case !complete || text.NameFault(name) != "":
			fault = "write name:role:password"
		case !known:
			fault = "the role must be viewer, operator, admin, worker, camunda or client"
		case confined && (owner == "" || tenant.Check(owner) != nil):
			fault = "write a tenant's name after the @, or leave the @ out"
		case utf8.RuneCountInString(password) < shortestPassword:
			fault = fmt.Sprintf("the password must have at least %d characters", shortestPassword)
		case repeated:
			fault = "an earlier line has the same name"
		}
		if fault != "" {
			return nil, fmt.Errorf("%s, line %d: %s", source, i+1, fault)
		}
		all[name] = account{name, role, owner, sha256.Sum256([]byte(password))}
	}
	if len(all) == 0 {
		return nil, fmt.Errorf("%s names no user; write one name:role:password to a line", source)
	}
	return all, nil
}

func (u users) signIn(r *http.Request) (account, error) {
	name, password, _ := r.BasicAuth()
	given, known := sha256.Sum256([]byte(password)), u[name]
	if subtle.ConstantTimeCompare(given[:], known.secret[:]) != 1 || known.name == "" {
		return account{}, errors.New("wrong name or password")
	}
	return known, nil
}

func (a account) scope() (s orchestrator.Scope) {
	if a.tenant != "" {
		s.Tenants = []string{a.tenant}
	}
	return s
}

func (u users) person(r *http.Request) (admin.Actor, error) {
	who, err := u.signIn(r)
	return admin.Actor{Name: who.name, Role: roles[who.role], Scope: who.scope()}, err
}

func (u users) worker(r *http.Request) (external.Account, error) {
	who, err := u.signIn(r)
	if err != nil || who.role != workerRole && who.role != camundaRole {
		return external.Account{}, errors.New("not a worker's name and password")
	}
	return external.Account{Name: who.name, AllTopics: true, AllProcesses: who.role == camundaRole, Scope: who.scope()}, nil
}

func (u users) client(r *http.Request) (ingress.Client, error) {
	who, err := u.signIn(r)
	if err != nil || who.role != clientRole {
		return ingress.Client{}, errors.New("not a client's name and password")
	}
	return ingress.Client{Name: who.name, Everywhere: ingress.All, Tenant: who.tenant}, nil
}
