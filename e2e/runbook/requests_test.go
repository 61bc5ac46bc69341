//go:build runbook

package runbook

import (
	"fmt"
	"sync"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/proto"
)

// requests knows which records the bridge has published together.
type requests struct {
	// notLast holds PARTITION@OFFSET of each record that had another behind it in its request.
	notLast sync.Map
}

func (r *requests) see(method string, request []byte) {
	var publish pubsubpb.PublishRequest
	if method != "Publish" || proto.Unmarshal(request, &publish) != nil {
		return
	}
	for _, message := range publish.GetMessages()[:len(publish.GetMessages())-1] {
		r.notLast.Store(message.GetAttributes()["kafka.partition"]+"@"+message.GetAttributes()["kafka.offset"], true)
	}
}

// goesOnAfter tells whether a group that stops after a record has its offset inside a request.
func (r *requests) goesOnAfter(record *kgo.Record) bool {
	_, found := r.notLast.Load(fmt.Sprintf("%d@%d", record.Partition, record.Offset))
	return found
}
