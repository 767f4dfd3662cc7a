package schedule

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/steptable/steptable/internal/schedule/cronspec"
)

// formerSettings are what a schedule had until a change that found slots due.
type formerSettings struct {
	Cron     string    `json:"cron"`
	TimeZone string    `json:"time_zone"`
	Missed   string    `json:"missed"`
	Overlap  string    `json:"overlap"`
	Until    time.Time `json:"until"`
}

// slotRules say what a schedule does about its next slot.
type slotRules struct {
	// slots follows each former expression for as long as that was set.
	slots           cronspec.Spec
	missed, overlap string
	// upTo is the latest time that these rules cover.
	upTo time.Time
	// changedAt is when the settings last changed with slots due, or zero.
	changedAt time.Time
}

// rules returns the schedule's own rules, except that a slot which was due
// before a change is not dropped by a rule that came with that change.
func (s *Schedule) rules(now time.Time) (slotRules, error) {
	spec, err := s.check()
	rules := slotRules{slots: spec, missed: s.Missed, overlap: s.Overlap, upTo: now}
	if err != nil || len(s.Former) == 0 {
		return rules, err
	}
	var former []formerSettings
	if err := json.Unmarshal(s.Former, &former); err != nil {
		return rules, fmt.Errorf("its column former is damaged; set it to null: %w", err)
	}
	// A replica of the first release moves a schedule on without clearing the column.
	former = slices.DeleteFunc(former, func(f formerSettings) bool { return f.Until.Before(s.NextRunAt) })
	if len(former) == 0 {
		return rules, nil
	}
	for _, f := range slices.Backward(former) {
		// One that cannot be read may be what the change has mended.
		if earlier, err := cronspec.Parse(f.Cron, f.TimeZone); err == nil {
			rules.slots = rules.slots.After(earlier, f.Until)
		}
	}
	rules.changedAt = former[len(former)-1].Until
	then := former[0]
	if then.Missed == MissedAll || then.Missed == MissedLatest && s.Missed == MissedSkip {
		rules.missed = then.Missed
	}
	if s.Overlap == OverlapSkip && then.Overlap != OverlapSkip {
		rules.overlap = OverlapWait
	}
	if (rules.missed != s.Missed || rules.overlap != s.Overlap) && then.Until.Before(now) {
		rules.upTo = then.Until
	}
	return rules, nil
}

// due returns at least one slot, given the first that is due.
func (r slotRules) due(first time.Time) []time.Time {
	if r.missed != MissedAll {
		return []time.Time{r.slots.Latest(first, r.upTo)}
	}
	var slots []time.Time
	for at := first.UTC(); !at.After(r.upTo) && len(slots) < slotsAtOnce; at = r.slots.Next(at) {
		if slots = append(slots, at); r.overlap != OverlapAllow {
			break
		}
	}
	return slots
}
