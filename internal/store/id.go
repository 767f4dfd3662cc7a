package store

import (
	"strconv"

	"github.com/google/uuid"
)

// NewID returns an instance id. Later ones sort later, which keeps indexes compact.
func NewID() string { return uuid.Must(uuid.NewV7()).String() }

// idTimeLength is how much of an id's text is its time.
const idTimeLength = len("01234567-89ab")

// idMillis returns the time that an id begins with, in milliseconds since 1970.
func idMillis(id string) int64 {
	millis, _ := strconv.ParseInt(id[:8]+id[9:idTimeLength], 16, 64) // ids come from NewID
	return millis
}

// idTail returns the random part of an id, which a start stores unchanged.
func idTail(id string) string { return id[idTimeLength:] }
