package continuity

import (
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/internal/store/note"
	"github.com/topicferry/topicferry/internal/store/state"
)

// A scene has topics t0, t1 and so on, of one partition each.
type scene struct {
	*rig.Rig
	t          *testing.T
	partitions map[string]int32
}

func newScene(t *testing.T, topics int) *scene {
	t.Parallel()
	s := &scene{Rig: rig.New(t), t: t, partitions: map[string]int32{}}
	s.KafkaTopic("_topicferry", 1)
	for n := range topics {
		s.KafkaTopic(fmt.Sprint("t", n), 1)
		s.partitions[fmt.Sprint("t", n)] = 1
	}
	return s
}

// load reads the state topic, as a new process would.
func (s *scene) load(routes string) (Memory, []Link) {
	cfg := s.Config(`defaults: {direction: to-pubsub, pubsub: {topic: "{topic}"}}`, "routes: ["+routes+"]")
	e, err := env.Open(cfg, nil, env.Kafka(), env.State(state.Links.Kind, state.Positions.Kind))
	rig.Must(s.t, err)
	s.t.Cleanup(e.Close)
	rig.Must(s.t, e.State.Sync(s.t.Context()))
	return Memory{Config: cfg, Kafka: e.Kafka, State: e.State, Amend: e.Amend}, Links(cfg, s.partitions)
}

func (s *scene) review(memory Memory, links []Link) *Review {
	review, err := memory.Review(s.t.Context(), links)
	rig.Must(s.t, err)
	return review
}

// ran leaves what a bridge does that has copied each topic up to an offset.
func (s *scene) ran(routes string, offset int64) {
	memory, links := s.load(routes)
	rig.Must(s.t, s.review(memory, links).Record(s.t.Context()))
	for _, l := range links {
		s.CommitWithMetadata(l.Group, l.KafkaTopic, note.Note{Terms: Terms(l.Link)}.Metadata(), offset)
	}
}

const (
	apart    = "{name: all, kafka: {topic_pattern: 't.*'}}"
	together = "{name: all, kafka: {topic_pattern: 't.*', group: shared}}"
)

func TestManyLinksCostFewRequests(t *testing.T) {
	const topics, few = 60, 10
	for name, c := range map[string]struct {
		prepare func(*scene)
		carried int
	}{
		"a first start": {prepare: func(*scene) {}},
		"with rights on the shared group alone": {prepare: func(s *scene) {
			_, links := s.load(apart)
			for _, l := range links {
				s.Kafka.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetFetch}, Group: l.Group, Err: kerr.GroupAuthorizationFailed, Count: -1})
			}
		}},
		"a move from the default groups": {prepare: func(s *scene) { s.ran(apart, 7) }, carried: topics},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, topics)
			c.prepare(s)
			memory, links := s.load(together)
			fetches, descriptions := rig.CountRequests[*kmsg.OffsetFetchRequest](s.Kafka), rig.CountRequests[*kmsg.DescribeGroupsRequest](s.Kafka)
			review := s.review(memory, links)
			if fetches.Load() > few || descriptions.Load() > few {
				t.Errorf("%d fetches and %d descriptions", fetches.Load(), descriptions.Load())
			}
			rig.Equal(t, "links that wait or are held", len(review.With(Waits, Held)), 0)
			rig.Equal(t, "carried positions", len(review.positions), c.carried)
			for _, position := range review.positions {
				rig.Equal(t, "offset", position.Offset, 7)
			}
		})
	}
}

func TestALinkThatLeavesASharedGroupTakesItsLastCommit(t *testing.T) {
	s := newScene(t, 2)
	s.ran(together, 7)
	memory, links := s.load("{name: stays, kafka: {topic: t0, group: shared}}, {name: leaves, kafka: {topic: t1, group: own}}")
	// The old replica commits once more and stops, after the group has been fetched for the link that stays.
	var described atomic.Bool
	rig.Intercept(s.Kafka, func(*kmsg.DescribeGroupsRequest) kmsg.Response {
		if !described.Swap(true) {
			s.Kafka.SleepControl(func() { s.CommitWithMetadata("shared", "t1", note.Note{Terms: Terms(links[1].Link)}.Metadata(), 9) })
		}
		return nil
	})
	rig.Equal(t, "the carried offset", s.review(memory, links).positions["t1/0/own"].Offset, 9)
}

func TestAcceptKeepsWhatWasCommittedAfterTheReview(t *testing.T) {
	s := newScene(t, 2)
	s.ran(together, 7)
	memory, links := s.load("{name: all, kafka: {topic_pattern: 't.*', group: shared}, ordering: none}")
	review := s.review(memory, links)
	rig.Equal(t, "held links", len(review.With(Held)), 2)
	s.ran(together, 9)
	rig.Must(t, review.Accept(t.Context()))
	rig.Equal(t, "the offset", s.Committed("shared", "t1")[0], 9)
	rig.Equal(t, "held links", len(s.review(memory, links).With(Held)), 0)
}
