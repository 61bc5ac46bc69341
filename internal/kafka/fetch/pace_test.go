package fetch

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// readUpTo is a reader that has taken everything before an offset.
type readUpTo int64

func (r readUpTo) Demand() Demand { return Demand{From: Position{Offset: int64(r)}} }
func (readUpTo) Receive(*Page)    {}

func TestPollsAreSpacedOnlyWhileTrafficIsSteady(t *testing.T) {
	const ms = time.Millisecond
	// answered is a slot that asked from offset 0, and heard that the log ends at 10.
	answered := func(linger time.Duration, read readUpTo) *slot {
		return &slot{reader: read, demand: Demand{Linger: linger}, end: 10}
	}
	steady := []*slot{answered(10*ms, 10)}
	for name, test := range map[string]struct {
		role       role
		plan       plan
		took, rest time.Duration
	}{
		"steady":                   {liveRole, plan{slots: steady, wait: longPoll}, 3 * ms, 7 * ms},
		"quiet or distant":         {liveRole, plan{slots: steady, wait: longPoll}, 10 * ms, 0},
		"no linger":                {liveRole, plan{slots: []*slot{answered(0, 10)}, wait: longPoll}, 0, 0},
		"the shortest linger":      {liveRole, plan{slots: []*slot{answered(50*ms, 10), answered(4*ms, 10)}, wait: longPoll}, ms, 3 * ms},
		"a burst that did not fit": {liveRole, plan{slots: []*slot{steady[0], answered(10*ms, 9)}, wait: longPoll}, 0, 0},
		"a partition is behind":    {liveRole, plan{slots: steady, wait: shortPoll}, 0, 0},
		"a backlog":                {backlogRole, plan{slots: steady, wait: longPoll}, 0, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			c, l := pace{}, &loop{role: test.role}
			began := time.Now()
			c.rest(t.Context(), l, test.plan)
			rig.Equal(t, name+": the first rest", time.Since(began), 0)
			for range 3 {
				time.Sleep(test.took)
				began = time.Now()
				c.rest(t.Context(), l, test.plan)
				rig.Equal(t, name+": a later rest", time.Since(began), test.rest)
			}
		})
	}
}
