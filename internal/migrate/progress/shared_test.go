package progress

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestATopicIsNotReadBecauseOthersOfItsGroupAre(t *testing.T) {
	r := newFixture(t)
	r.configure("admin", strings.Replace(ordersRoute, "kafka: {", "kafka: {group: shared, ", 1))
	r.KafkaTopic("clicks", 1)
	r.produce(3, time.Now())
	r.CommitWithMetadata("shared", "orders", `{"topicferry":1}`, 3)
	r.Join("shared", "clicks")

	// The first answer is that of a rebalance, which hides the members' topics.
	var asked atomic.Bool
	rig.Intercept(r.Kafka, func(request *kmsg.DescribeGroupsRequest) kmsg.Response {
		if asked.Swap(true) {
			return nil
		}
		response := request.ResponseKind().(*kmsg.DescribeGroupsResponse)
		response.Groups = []kmsg.DescribeGroupsResponseGroup{
			{Group: "shared", State: "PreparingRebalance", ProtocolType: "consumer", Members: make([]kmsg.DescribeGroupsResponseGroupMember, 1)},
		}
		return response
	})
	if got := r.look(); got.Causes.Trouble != NoBridge || !strings.Contains(got.Next, "the bridge reads only others") {
		t.Errorf("%+v", got)
	}
}
