package bridge

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/topicferry/topicferry/bridge/internal/route"
)

// runGroup keeps a consumer group's links running, as the latest plan has them, until ctx ends.
// A link that changes, or may not go on, is taken out while the others run.
func (b *Bridge) runGroup(ctx context.Context, name string, plans <-chan []route.Link) {
	group := b.publisher.NewGroup(ctx, name)
	defer group.Wait()
	// Both are by Kafka topic.
	planned, waiting := map[string]route.Link{}, map[string]*candidate{}
	defer func() {
		for _, c := range waiting {
			c.open.Close()
		}
	}()
	for again := (<-chan time.Time)(nil); ; {
		select {
		case <-ctx.Done():
			return
		case links := <-plans:
			clear(planned)
			for _, l := range links {
				planned[l.KafkaTopic] = l
			}
		case <-group.Ousted():
		case <-again:
		}
		isPlanned := func(l route.Link) bool { return l.Same(planned[l.KafkaTopic]) }
		running := group.Keep(isPlanned)
		for topic, c := range waiting {
			if !isPlanned(c.Link) {
				c.open.Close()
				delete(waiting, topic)
			}
		}
		for topic, l := range planned {
			if !running[topic] && waiting[topic] == nil {
				waiting[topic] = b.newCandidate(l)
			}
		}
		admitted, wait := b.admit(ctx, slices.Collect(maps.Values(waiting)))
		for _, l := range admitted {
			delete(waiting, l.KafkaTopic)
		}
		group.Add(admitted)
		again = nil
		if len(waiting) > 0 {
			again = time.After(wait)
		}
	}
}
