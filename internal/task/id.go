package task

import (
	"fmt"
	"strconv"

	"github.com/google/uuid"

	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/text"
)

// ID names a task or a piece of external work.
type ID struct {
	InstanceID string `db:"instance_id"`
	Run        int    `db:"run"`
}

func (id ID) String() string { return fmt.Sprintf("%s-%d", id.InstanceID, id.Run) }

// ParseID reads what ID.String wrote. Anything else names nothing, and so is ErrNotFound.
func ParseID(s string) (ID, error) {
	const uuidLength = 36
	if len(s) > uuidLength && s[uuidLength] == '-' && uuid.Validate(s[:uuidLength]) == nil {
		if run, err := strconv.ParseUint(s[uuidLength+1:], 10, 31); err == nil {
			return ID{s[:uuidLength], int(run)}, nil
		}
	}
	return ID{}, fmt.Errorf("task %q: %w", text.Cut(s, 64), pg.ErrNotFound)
}
