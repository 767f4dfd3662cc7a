package tasks

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/steptable/steptable/internal/task"
	"github.com/steptable/steptable/internal/text"
	"github.com/steptable/steptable/steps"
)

// Entry is a person or a group in a [Directory].
type Entry struct {
	// ID is what tasks are assigned by: a [Person]'s ID, or one of its Groups.
	ID   string `json:"id"`
	Name string `json:"name"`
	// Detail tells people of one name apart, as a job title does.
	Detail string `json:"detail,omitempty"`
	Group  bool   `json:"group,omitempty"`
	// Manager is the ID of a person's manager, and Groups are those that they are in.
	Manager string   `json:"-"`
	Groups  []string `json:"-"`
}

// Directory is your service's list of people and groups. It is never called inside one of the engine's transactions.
type Directory interface {
	// Search returns up to limit entries whose ID or name contains text, in any letter case.
	Search(ctx context.Context, text string, limit int) ([]Entry, error)
	// Lookup returns the entries of these users and groups, and leaves out those that it does not know.
	Lookup(ctx context.Context, ids steps.Assignees) ([]Entry, error)
}

// Entries is a [Directory] in memory.
type Entries []Entry

// Search implements [Directory].
func (all Entries) Search(_ context.Context, text string, limit int) (found []Entry, _ error) {
	text = strings.ToLower(text)
	for _, e := range all {
		if len(found) < limit && (strings.Contains(strings.ToLower(e.ID), text) || strings.Contains(strings.ToLower(e.Name), text)) {
			found = append(found, e)
		}
	}
	return found, nil
}

// Lookup implements [Directory].
func (all Entries) Lookup(_ context.Context, ids steps.Assignees) (found []Entry, _ error) {
	for _, e := range all {
		if e.Group && slices.Contains(ids.Groups, e.ID) || !e.Group && slices.Contains(ids.Users, e.ID) {
			found = append(found, e)
		}
	}
	return found, nil
}

// Manager returns a person's manager, for a task's Assign. If there is none, its error parks the step.
func Manager(ctx context.Context, directory Directory, user string) (steps.Assignees, error) {
	found, err := directory.Lookup(ctx, steps.Assignees{Users: []string{user}})
	if err != nil {
		return steps.Assignees{}, fmt.Errorf("look up the manager of %q: %w", user, err)
	}
	at := slices.IndexFunc(found, func(e Entry) bool { return !e.Group && e.ID == user && e.Manager != "" })
	if at < 0 {
		return steps.Assignees{}, steps.Park(fmt.Errorf("the directory has no manager for %q; add one, then retry", user))
	}
	return steps.Assignees{Users: []string{found[at].Manager}}, nil
}

// WithDirectory returns a desk that passes tasks only to people and groups whom
// the directory knows, and that can tell who is in a group.
func (d *Desk) WithDirectory(directory Directory) *Desk {
	bound := *d
	bound.directory = directory
	return &bound
}

// lookUp returns the users with their groups, or nil without a directory. It refuses a name that is not known.
func (d *Desk) lookUp(ctx context.Context, names steps.Assignees) (people []task.Person, _ error) {
	if d.directory == nil {
		return nil, nil
	}
	found, err := d.directory.Lookup(ctx, names)
	if err != nil {
		return nil, fmt.Errorf("ask the directory: %w", err)
	}
	for i, id := range slices.Concat(names.Users, names.Groups) {
		isGroup := i >= len(names.Users)
		switch at := slices.IndexFunc(found, func(e Entry) bool { return e.ID == id && e.Group == isGroup }); {
		case at < 0 && isGroup:
			return nil, text.Invalid("the directory has no group %q", id)
		case at < 0:
			return nil, text.Invalid("the directory has no person %q", id)
		case !isGroup:
			people = append(people, task.Person{ID: id, Groups: found[at].Groups})
		}
	}
	return people, nil
}

func (d *Desk) checkUser(ctx context.Context, what, user string) error {
	if err := text.CheckName(what, user); err != nil {
		return err
	}
	_, err := d.lookUp(ctx, steps.Assignees{Users: []string{user}})
	return err
}
