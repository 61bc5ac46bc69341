package rollback

import (
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestTheBridgesSharedGroupIsFetchedWholeOnlyOnce(t *testing.T) {
	t.Parallel()
	shared := strings.Replace(oneWay, "kafka: {", "kafka: {group: ferry, ", 1)
	w := halfway(t, shared, strings.ReplaceAll(shared, "orders", "clicks"))
	var whole atomic.Int64
	rig.Intercept(w.Kafka, func(request *kmsg.OffsetFetchRequest) kmsg.Response {
		if group := request.Groups[0]; group.Group == "ferry" && group.Topics == nil {
			whole.Add(1)
		}
		return nil
	})
	w.rollBack(Options{})
	rig.Equal(t, "fetches of all its topics", whole.Load(), 1)
}
