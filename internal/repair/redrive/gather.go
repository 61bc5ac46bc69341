package redrive

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/store/deadletter"
)

const (
	// spoolBudget is the memory for letters, and as much again for parts. The rest goes to a file.
	spoolBudget         = 16 << 20
	subscriptionsAtOnce = 8
)

// ErrNowhere reports a query that names nothing to read.
var ErrNowhere = errors.New("no route has a dead-letter topic")

// A Query says where to look for letters, and which to keep.
type Query struct {
	Filter
	// Routes are names. Empty takes every route, and letters that belong to none.
	Routes []string
	// DeadLetterSubscriptions, short or full names, are read instead of the routes' dead-letter topics.
	DeadLetterSubscriptions []string
	WithRedriven            bool
	WithPayloads            bool
	// Limit bounds the entries. Zero is no limit.
	Limit int
	// Wait is how long a subscription must hand out nothing new to count as read.
	Wait time.Duration
}

// A box is a Kafka topic or a subscription that holds dead letters.
type box struct {
	name string
	// links are those that a letter in the box may be redriven through, by source and destination.
	// Whoever can write to one route's dead-letter topic must not reach another route's destination.
	links map[crossing]*config.Link
}

type crossing struct {
	direction           config.Direction
	source, destination string
}

func (b *box) serve(link *config.Link) {
	if link.Route.Publishes() {
		b.links[crossing{config.ToPubSub, link.KafkaTopic, link.PubSubTopic}] = link
	}
	if link.Subscription != "" {
		b.links[crossing{config.ToKafka, link.Subscription, link.KafkaTopic}] = link
	}
}

func (b *box) linkOf(l *deadletter.Letter) *config.Link {
	if l.Direction == config.ToPubSub {
		return b.links[crossing{l.Direction, l.Source.Topic, l.Destination}]
	}
	return b.links[crossing{l.Direction, l.Source.Subscription, l.Destination}]
}

func (d *Desk) boxes(q *Query) (topics, subscriptions map[string]*box) {
	topics, subscriptions = map[string]*box{}, map[string]*box{}
	open := func(boxes map[string]*box, name string) {
		if name != "" {
			boxes[name] = &box{name: name, links: map[crossing]*config.Link{}}
		}
	}
	for _, name := range q.DeadLetterSubscriptions {
		open(subscriptions, d.cfg.PubSub.SubscriptionName(name, ""))
	}
	named := slices.Collect(maps.Values(subscriptions))
	for _, link := range d.links {
		if len(named) == 0 && allows(q.Routes, link.Route.Name) {
			open(topics, link.DeadLetterKafkaTopic)
			open(subscriptions, link.DeadLetterSubscription)
		}
	}
	for i := range d.links {
		link := &d.links[i]
		for _, b := range append([]*box{topics[link.DeadLetterKafkaTopic], subscriptions[link.DeadLetterSubscription]}, named...) {
			if b != nil {
				b.serve(link)
			}
		}
	}
	return topics, subscriptions
}

// Gather reads the dead-letter topics and consumes nothing. The caller closes the pile.
func (d *Desk) Gather(ctx context.Context, q Query) (*Pile, error) {
	if err := d.resolveLinks(ctx); err != nil {
		return nil, err
	}
	topics, subscriptions := d.boxes(&q)
	if len(topics)+len(subscriptions) == 0 {
		return nil, ErrNowhere
	}
	pile := &Pile{spool: deadletter.NewSpool(spoolBudget)}
	exists, err := d.readReceipts(ctx)
	pile.NoStateTopic = !exists
	if err != nil {
		pile.Unread = append(pile.Unread, fmt.Errorf("cannot tell which letters were redriven: %w", err))
	}
	parts := deadletter.NewSpool(spoolBudget)
	defer parts.Close()
	reading, stop := context.WithCancel(ctx)
	defer stop()
	s := newSorter(d, &q, pile, deadletter.NewAssembler(parts), stop)

	var readers errgroup.Group
	readers.SetLimit(subscriptionsAtOnce)
	read := func(what string, read func() error) {
		readers.Go(func() error {
			if err := read(); err != nil && reading.Err() == nil {
				s.unread(fmt.Errorf("read %s: %w", what, err))
			}
			return nil
		})
	}
	if len(topics) > 0 {
		read("the Kafka dead-letter topics", func() error { return d.readKafka(reading, topics, s) })
	}
	for _, name := range slices.Sorted(maps.Keys(subscriptions)) {
		held := holdLeases(ctx, d.subscriber, name, d.cfg.PubSub.AckDeadline)
		pile.leases = append(pile.leases, held)
		read("the subscription "+name, func() error { return d.readPubSub(reading, subscriptions[name], held, s) })
	}
	_ = readers.Wait() // the readers report to the pile
	if err := errors.Join(ctx.Err(), s.finish()); err != nil {
		pile.Close()
		return nil, err
	}
	return pile, nil
}
