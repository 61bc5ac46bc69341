package rollback

import (
	"hash/maphash"
	"slices"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"github.com/topicferry/topicferry/internal/pubsub"
)

var seed = maphash.MakeSeed()

// A digest stands for an ordering key or a record's ID, of which a backlog can have millions.
type digest uint64

func digestOf(text string) digest { return digest(maphash.String(seed, text)) }

// firstRequests has the oldest publish request of each ordering key in a backlog, its earliest message first.
// Pub/Sub takes an ordered request as acked only when all of it is, so the subscriber may have acked a part of these.
type firstRequests map[digest][]requestPart

type requestPart struct {
	id digest
	// published is in nanoseconds since 1970.
	published time.Duration
}

// add takes a backlog's messages in any order, and more than once.
func (f firstRequests) add(id string, message *pubsubpb.PubsubMessage) {
	if message.GetOrderingKey() == "" {
		return
	}
	key := digestOf(message.GetOrderingKey())
	parts, part := f[key], requestPart{digestOf(id), time.Duration(message.GetPublishTime().AsTime().UnixNano())}
	switch {
	case len(parts) == 0 || part.published < parts[0].published:
		parts = slices.DeleteFunc(parts, func(later requestPart) bool { return later.published > part.published+pubsub.RequestSpread })
		f[key] = slices.Insert(parts, 0, part)
	case part.published <= parts[0].published+pubsub.RequestSpread:
		f[key] = append(parts, part)
	}
}

// markShared adds the records that are not alone in their request to ids.
func (f firstRequests) markShared(ids map[digest]bool) {
	for _, parts := range f {
		if slices.ContainsFunc(parts, func(part requestPart) bool { return part.id != parts[0].id }) {
			for _, part := range parts {
				ids[part.id] = true
			}
		}
	}
}
