package verify

import (
	"fmt"
	"testing"

	"golang.org/x/sync/semaphore"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestOnlyAMessagesLastDeliveryCounts(t *testing.T) {
	for _, c := range []struct {
		// delivered has the offset of each delivery's record. Each of the key's two records has one message.
		delivered []int64
		want      Counts
	}{
		{[]int64{1, 0, 1}, Counts{Records: 2, Matched: 2}},
		{[]int64{0, 1, 0, 1, 0, 1}, Counts{Records: 2, Matched: 2}},
		{[]int64{0, 1, 0}, Counts{Records: 2, Matched: 2, OutOfOrder: 1, Stale: 1}},
	} {
		p := &pairing{verifier: &verifier{working: semaphore.NewWeighted(int64(fullWeight))}}
		p.legs = []*leg{{link: config.Link{Route: &config.Route{}}, direction: config.ToPubSub, ordered: true, ends: []int64{2}}}
		p.observations.compare = compareObservations
		record := func(offset int64) observation {
			return observation{id: identify(fmt.Append(nil, offset)), key: 1, flags: inScope, place: place{offset: offset}}
		}
		p.observations.add(record(0))
		p.observations.add(record(1))
		for i, offset := range c.delivered {
			s := record(offset)
			s.role, s.ordering, s.delivery, s.message = asCopy, 1, int64(i+1), uint64(offset+1)
			p.observations.add(s)
		}
		results, err := p.judge(t.Context(), readState{drained: true})
		rig.Must(t, err)
		rig.Equal(t, fmt.Sprint(c.delivered), results[0].Counts, c.want)
	}
}
