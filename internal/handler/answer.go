package handler

import (
	"context"
	"time"
)

// Author says who gave the result that a RoleApply function is applying, and when.
type Author struct {
	ID string
	At time.Time
}

type authorKey struct{}

// WithAuthor attaches an Author.
func WithAuthor(ctx context.Context, author Author) context.Context {
	return context.WithValue(ctx, authorKey{}, author)
}

// AuthorFrom returns what WithAuthor attached, or the zero Author.
func AuthorFrom(ctx context.Context) Author {
	author, _ := ctx.Value(authorKey{}).(Author)
	return author
}
