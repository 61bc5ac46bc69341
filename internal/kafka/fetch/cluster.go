package fetch

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/kafka/topology"
)

// Cluster is the connections of one look into Kafka, which joins no group and commits nothing.
type Cluster struct {
	Client  *kgo.Client
	Admin   *kadm.Client
	Fetcher *Fetcher
	// View is the first one. The Fetcher follows the leaders of later ones.
	View *topology.View

	stopWatching func()
}

// Open returns once it has seen the topics that the caller may describe. The options are those of Client.
func Open(ctx context.Context, kafka *kafka.Dialer, limits Limits, options ...kgo.Opt) (*Cluster, error) {
	client, err := kafka.Client(options...)
	if err != nil {
		return nil, err
	}
	watcher := topology.NewWatcher(client, nil)
	c := &Cluster{Client: client, Admin: kadm.NewClient(client), Fetcher: New(kafka, watcher, limits)}
	c.stopWatching, err = watcher.Start(ctx, time.Minute, c.Fetcher.FollowLeaders)
	if err != nil {
		c.Close()
		return nil, err
	}
	c.View = watcher.View()
	return c, nil
}

// Close releases the connections.
func (c *Cluster) Close() {
	c.stopWatching()
	c.Fetcher.Close()
	c.Client.Close()
}
