package retire

import (
	"slices"
	"strings"
	"testing"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

const (
	sharingOrders = "{name: orders, kafka: {topic: orders, group: ferry}, dead_letter: {halt: true}}"
	sharingClicks = "{name: clicks, kafka: {topic: clicks, group: ferry}, dead_letter: {halt: true}}"
)

func (s *scene) offsetsOf(group string) string {
	commits, err := s.Admin.FetchOffsets(s.t.Context(), group)
	rig.Must(s.t, err)
	return strings.Join(sortedKeys(commits), " ")
}

func TestARouteLeavesASharedGroupWhileTheOthersRun(t *testing.T) {
	s := newScene(t, false, sharingOrders, sharingClicks)
	b, _ := s.startBridge()
	plan := s.retire("orders")
	s.wantStays(plan, "ferry", "route clicks uses it")
	if !slices.ContainsFunc(plan.Remove, func(i Item) bool { return i.Kind == Offsets && slices.Equal(i.Topics, []string{"orders"}) }) {
		t.Errorf("it removes %+v", plan.Remove)
	}
	rig.Equal(t, "topics with offsets", s.offsetsOf("ferry"), "clicks")
	rig.Equal(t, "entries", s.entries(), "link retired source")
	_, plan = s.plan("orders")
	rig.Equal(t, "nothing is left", plan.Empty(), true)

	s.awaitState(b, "orders", health.Retired)
	s.awaitState(b, "clicks", health.Running)
	rig.Equal(t, "messages", len(s.Published("clicks")), 1)
	s.retire("clicks")
	rig.Equal(t, "the group is left", strings.Contains(s.holdings(), "ferry;"), false)
	rig.Equal(t, "entries", s.entries(), "retired")
}

func TestAGroupInWhichAnotherConfigHasOnlyJoinedStays(t *testing.T) {
	s := newScene(t, false, sharingOrders)
	s.Join("ferry", "clicks")
	s.wantStays(s.retire("orders"), "ferry", "a member of it reads clicks")
	rig.Equal(t, "topics with offsets", s.offsetsOf("ferry"), "")
}

func TestOffsetsThatAreNotTheRoutesStayInASharedGroup(t *testing.T) {
	s := newScene(t, false, "{name: orders, kafka: {topic: orders}, dead_letter: {halt: true}}", sharingClicks)
	s.CommitWithMetadata("ferry", "orders", `{"topicferry":1,"to":"projects/other/topics/orders"}`, 1)
	s.retire("orders")
	rig.Equal(t, "topics with offsets", s.offsetsOf("ferry"), "clicks orders")
}
