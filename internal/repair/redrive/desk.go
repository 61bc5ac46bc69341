// Package redrive finds dead letters and sends them on to their destinations.
package redrive

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/internal/schema"
	"github.com/topicferry/topicferry/internal/store/deadletter"
	"github.com/topicferry/topicferry/internal/store/state"
)

// callTimeout bounds every call, so that a command never hangs on a silent server.
const callTimeout = time.Minute

// receipts has an entry, by ID, for each letter that has reached its destination.
var receipts = state.Table[receipt]{Kind: "redriven"}

type receipt struct {
	Time time.Time `json:"time"`
}

// A Desk is the connections and routes that dead letters are read and redriven through.
type Desk struct {
	cfg       *config.Config
	links     []config.Link
	clusterID string

	kafka      *kafka.Dialer
	admin      *kadm.Client
	producer   *deadletter.Producer
	store      *state.Store
	publisher  pubsubpb.PublisherClient
	subscriber pubsubpb.SubscriberClient
	pool       *pubsub.Pool
	registry   *schema.Registry
	// gates and inspections have each link's.
	gates, inspections sync.Map
	closers            []func()
}

// Open reads the credentials. It does not connect.
func Open(ctx context.Context, cfg *config.Config, log *zap.Logger) (*Desk, error) {
	d := &Desk{cfg: cfg}
	if err := d.open(ctx, log); err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

func (d *Desk) open(ctx context.Context, log *zap.Logger) (err error) {
	d.kafka, err = kafka.NewDialer(d.cfg.Kafka, log)
	if err != nil {
		return err
	}
	client, err := d.kafka.Client()
	if err != nil {
		return err
	}
	d.admin = kadm.NewClient(client)
	d.closers = append(d.closers, client.Close)
	d.producer, err = deadletter.NewProducer(d.kafka)
	if err != nil {
		return err
	}
	d.closers = append(d.closers, d.producer.Close)
	d.store, err = state.Open(d.kafka, d.cfg.Kafka, receipts.Kind)
	if err != nil {
		return err
	}
	d.closers = append(d.closers, d.store.Close)
	// Credentials must outlive an interrupt, after which leases are still to be given back.
	d.pool, err = pubsub.Connect(d.cfg.PubSub)
	if err != nil {
		return err
	}
	d.closers = append(d.closers, d.pool.Close)
	d.publisher, d.subscriber = pubsubpb.NewPublisherClient(d.pool), pubsubpb.NewSubscriberClient(d.pool)
	d.registry, err = schema.Open(d.cfg, log)
	if err != nil {
		return err
	}
	d.closers = append(d.closers, d.registry.Close)
	return nil
}

// Close releases the connections. Close every pile first.
func (d *Desk) Close() {
	for _, release := range d.closers {
		release()
	}
}

func (d *Desk) resolveLinks(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	describe := d.admin.BrokerMetadata
	if slices.ContainsFunc(d.cfg.Routes, func(r config.Route) bool { return r.Kafka.TopicPattern != "" }) {
		describe = func(ctx context.Context) (kadm.Metadata, error) { return d.admin.Metadata(ctx) }
	}
	cluster, err := describe(ctx)
	if err != nil {
		return fmt.Errorf("reach Kafka: %w", err)
	}
	d.clusterID = cluster.Cluster
	cluster.Topics.FilterInternal()
	d.links = d.cfg.Links(cluster.Topics.Names())
	return nil
}

// readReceipts reports false if there is no state topic, and so no receipt.
func (d *Desk) readReceipts(ctx context.Context) (exists bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err = d.store.Sync(ctx)
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		return false, nil
	}
	return true, err
}

// prepareReceipts proves that receipts can be written, before anything is sent that would need one.
func (d *Desk) prepareReceipts(ctx context.Context) error {
	exists, err := d.readReceipts(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if !exists {
		if err := d.store.Create(ctx); err != nil {
			return err
		}
	}
	// A new topic takes a moment to reach every broker, and the client remembers for some seconds that it was missing.
	for {
		err := retryCall(ctx, kerr.IsRetriable, func() error { return d.writeReceipt(ctx, "last-run") })
		if !kerr.IsRetriable(err) || ctx.Err() != nil {
			return err
		}
	}
}

func (d *Desk) writeReceipt(ctx context.Context, id string) error {
	return receipts.Put(ctx, d.store, map[string]receipt{id: {Time: time.Now().UTC()}})
}

// retryCall rides out about three seconds of errors that may pass.
func retryCall(ctx context.Context, mayPass func(error) bool, call func() error) error {
	for pause := 100 * time.Millisecond; ; pause *= 2 {
		err := call()
		if err == nil || pause > 2*time.Second || !mayPass(err) || !retry.Sleep(ctx, pause) {
			return err
		}
	}
}
