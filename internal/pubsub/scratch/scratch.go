// Package scratch reads a Pub/Sub topic's past through a subscription made for the purpose, so
// that nobody else's messages are taken.
package scratch

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/pubsub/pullstream"
	"github.com/topicferry/topicferry/internal/retry"
)

const (
	// Prefix starts the ID of every scratch subscription and snapshot.
	Prefix = "topicferry-scratch-"

	// NoMessage is a filter that keeps a subscription empty.
	NoMessage = "attributes:ferry_id AND NOT attributes:ferry_id"

	// Pub/Sub's shortest expiration, which must exceed the subscription's own retention.
	shortestLife = 24 * time.Hour
	lifeMargin   = time.Hour
)

// Options describes a scratch subscription.
type Options struct {
	// Project is the ID of the project that holds the subscription, and Topic a full name.
	Project, Topic string
	// Owner is the command, in lower case. It goes into the name and a label.
	Owner   string
	Ordered bool
	Filter  string
	// Delivery, if set, has the push, export and dead-letter settings to give it.
	Delivery *pubsubpb.Subscription
	// Retention is for messages older than the topic keeps, such as a snapshot's. Above 23 hours
	// it delays the expiration.
	Retention time.Duration
	// Outstanding is how many bytes a Reader lets Pub/Sub send ahead. Zero is MostOutstanding.
	Outstanding int
}

// Subscription is a scratch subscription. Whoever creates it must call Delete.
// Its methods that take or delete snapshots must not run at the same time.
type Subscription struct {
	// Name is the full name.
	Name string

	*Maker
	monitor pullstream.Monitor
	labels  map[string]string
	// stopBeating returns once no heartbeat is on its way.
	stopBeating func()
	// made is when it was asked for, and confirmed when Pub/Sub had answered.
	made, confirmed time.Time
	outstanding     int
	// shared is its workspace, if that shares calls.
	shared *Workspace
	// startedFull says that it began with all that its topic retains, as on Google's emulator.
	startedFull bool
	// from is the publish time before which a Reader passes over messages, in place of a seek.
	from time.Time

	mu     sync.Mutex
	sought time.Time
}

// Create makes the subscription. It holds only new messages until it is sought back.
func Create(ctx context.Context, conn grpc.ClientConnInterface, options Options) (*Subscription, error) {
	conn = retry.Conn(conn)
	emulator, err := pubsub.IsEmulator(ctx, pubsubpb.NewSchemaServiceClient(conn), options.Project)
	if err != nil {
		return nil, err
	}
	return createThrough(ctx, conn, options, emulator)
}

// createThrough takes a connection that repeats calls.
func createThrough(ctx context.Context, conn grpc.ClientConnInterface, options Options, emulator bool) (*Subscription, error) {
	now := time.Now()
	s := &Subscription{
		Name:   "projects/" + options.Project + "/subscriptions/" + newID(options.Owner, now),
		Maker:  &Maker{client: pubsubpb.NewSubscriberClient(conn), project: options.Project, owner: options.Owner},
		labels: ownerLabels(options.Owner, now),
		made:   now, outstanding: cmp.Or(options.Outstanding, MostOutstanding),
	}
	retention := max(options.Retention, shortestLife-lifeMargin)
	request := &pubsubpb.Subscription{
		Name: s.Name, Topic: options.Topic, Labels: s.labels, Filter: options.Filter,
		PushConfig: options.Delivery.GetPushConfig(), DeadLetterPolicy: options.Delivery.GetDeadLetterPolicy(),
		BigqueryConfig: options.Delivery.GetBigqueryConfig(), CloudStorageConfig: options.Delivery.GetCloudStorageConfig(),
		EnableMessageOrdering:    options.Ordered,
		AckDeadlineSeconds:       ackDeadlineSeconds,
		MessageRetentionDuration: durationpb.New(retention),
		ExpirationPolicy:         &pubsubpb.ExpirationPolicy{Ttl: durationpb.New(retention + lifeMargin)},
	}
	// An interrupt waits for the answer: a subscription made after we had left would stay behind.
	creating, cancel := pubsub.UntilPropagated(ctx)
	defer cancel()
	made, err := s.client.CreateSubscription(creating, request)
	if err != nil && status.Code(err) != codes.AlreadyExists { // It exists if a try's reply was lost.
		return nil, fmt.Errorf("create a scratch subscription on %s: %w", options.Topic, err)
	}
	if err != nil {
		made, _ = s.client.GetSubscription(creating, &pubsubpb.GetSubscriptionRequest{Subscription: s.Name})
	}
	if len(made.GetLabels()) > 0 { // The connection has added the config's, which a heartbeat must not take off.
		s.labels = made.GetLabels()
	}
	if emulator {
		topic, _ := pubsubpb.NewPublisherClient(conn).GetTopic(creating, &pubsubpb.GetTopicRequest{Topic: options.Topic})
		s.startedFull = topic.GetMessageRetentionDuration() != nil
	}
	s.confirmed = time.Now()
	s.startBeating(ctx)
	return s, nil
}

func newID(owner string, now time.Time) string {
	return Prefix + owner + "-" + now.UTC().Format("20060102-150405") + "-" + strings.ToLower(rand.Text()[:8])
}

// Seek asks for what a snapshot holds as unacked, or for every retained message published from a time on.
// It comes before Start.
func (s *Subscription) Seek(ctx context.Context, to pubsub.Position) error {
	s.awaitRest(ctx)
	err := pubsub.Seek(ctx, s.client, s.Name, to)
	if status.Code(err) == codes.Unimplemented && s.startedFull && to.Snapshot == "" {
		s.from = to.Time // The emulator cannot seek an ordered subscription to a time.
	} else if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sought = time.Now()
	return nil
}

// awaitRest leaves a new subscription alone, if its maker does that.
func (s *Subscription) awaitRest(ctx context.Context) {
	retry.Sleep(ctx, s.rest-time.Since(s.confirmed))
}

// SinceSeek is the time since the last seek was confirmed.
func (s *Subscription) SinceSeek() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Since(s.sought)
}

// checkAttached asks Pub/Sub whether the subscription still has its topic.
func (s *Subscription) checkAttached(ctx context.Context) (err error) {
	var found *pubsubpb.Subscription
	if s.shared != nil {
		found = s.shared.subscriptions.since(ctx, s.project, time.Now())[s.Name]
	}
	if found == nil {
		found, err = s.client.GetSubscription(ctx, &pubsubpb.GetSubscriptionRequest{Subscription: s.Name})
	}
	if err == nil && (found.GetDetached() || found.GetTopic() == pubsub.DeletedTopic) {
		return fmt.Errorf("%s has lost its topic", s.Name)
	}
	return err
}

// Delete removes the subscription and its snapshots, even if ctx has ended.
func (s *Subscription) Delete(ctx context.Context) (err error) {
	s.stopBeating()
	for _, name := range s.snapshots {
		err = errors.Join(err, pubsub.DeleteSnapshot(ctx, s.client, name))
	}
	return errors.Join(err, pubsub.DeleteSubscription(ctx, s.client, s.Name))
}
