package doctor

import (
	"context"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/assess/sample"
	"github.com/topicferry/topicferry/internal/kafka/produce"
	"github.com/topicferry/topicferry/internal/ui/units"
)

// A lifetime is how long after its own timestamp a topic deletes a record.
type lifetime struct {
	retention time.Duration
	err       error
}

// readLifetimes asks as the bridge does, about the topics that it writes to.
func (f *facts) readLifetimes(ctx context.Context, client *kgo.Client) {
	const atOnce = 16
	var mu sync.Mutex
	var reading errgroup.Group
	reading.SetLimit(atOnce)
	f.lifetimes = map[string]lifetime{}
	for _, link := range f.linksThat(receives) {
		reading.Go(func() error {
			retention, err := produce.ReadRetention(ctx, client, link.KafkaTopic)
			mu.Lock()
			defer mu.Unlock()
			f.lifetimes[link.KafkaTopic] = lifetime{retention, err}
			return nil
		})
	}
	_ = reading.Wait() // each failure is in its lifetime
}

func checkOldTimestamps(f *facts, c *Check) {
	c.eachLog(f, receives, func(link config.Link, log *sample.Log) {
		switch life, settings := f.lifetimes[log.Topic], link.Route.Kafka; {
		case life.err != nil:
			c.add(Unknown, log.Topic, fixUnless(life.err, "Grant the bridge DESCRIBE_CONFIGS on the topic."),
				"could not tell its retention; a bridge that cannot either holds records over an hour old that go to an empty partition: %s", why(life.err))
		case life.retention == produce.Forever:
		case settings.TimestampAttribute != "" || settings.LiteEventTime:
			c.add(Warn, log.Topic, produce.ExpiryCure, "deletes a record %s after its timestamp, and route %s keeps event times, so older ones can hold the route",
				units.Span(life.retention), link.Route.Name)
		case life.retention < units.Day:
			c.add(Warn, log.Topic, produce.ExpiryCure, "deletes a record %s after its timestamp, so an older backlog holds route %s",
				units.Span(life.retention), link.Route.Name)
		}
	})
}
