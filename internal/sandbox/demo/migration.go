package demo

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/ui/units"
)

const (
	kafkaApp  = "shop"
	pubsubApp = "cloud"
	timeout   = 2 * time.Minute

	// How many orders Kafka has before the bridge starts and when the consumer stops there,
	// and how many are published to Pub/Sub before the subscriber stops.
	history        = 600
	beforeCutover  = 800
	beforeRollback = 700

	// ready begins the line in which cutover says that the consumers may stop.
	ready = "Ready: stop the consumers"
)

// Operator is the program as a user would drive it.
type Operator struct {
	// Command runs a command line to its end, and returns its result. It gives hear each line of its progress.
	Command func(ctx context.Context, hear func(line string), args ...string) (string, error)
	// StartBridge does what run does, in the background, and returns the address of the status page.
	StartBridge func() (address string, status func() health.Status, err error)
	// Show is told each line of the narration as it happens.
	Show func(Line)
}

// A Line has a heading, a sentence, or a command, its output or both.
type Line struct{ Heading, Text, Command, Output string }

// A migration is one run of the demo.
type migration struct {
	*Servers
	Operator
	app                   *clients
	status                func() health.Status
	fromKafka, fromPubSub []Order
	// member is the consuming application in Kafka, until its cutover.
	member *kgo.Client
	// billed is what the consuming application has got, from either side.
	billed []Order
}

// Migrate migrates the topic, takes its consumer back to Kafka, and checks what everyone has seen.
func (s *Servers) Migrate(ctx context.Context, operator Operator) (Report, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	app, err := s.connect()
	if err != nil {
		return Report{}, err
	}
	defer app.close()
	member, err := app.join(group)
	if err != nil {
		return Report{}, err
	}
	defer member.Close()
	m := &migration{Servers: s, Operator: operator, app: app, member: member, fromKafka: orders(kafkaApp), fromPubSub: orders(pubsubApp)}
	for i, step := range []struct {
		title string
		run   func(context.Context) error
	}{
		{"Everything runs on Kafka", m.begin},
		{"Make the Pub/Sub side, and copy the topic", m.backfill},
		{"Prove the copy", m.verify},
		{"Move the consumer", m.cutOver},
		{"Move the producer", m.moveProducer},
		{"Take the consumer back", m.rollBack},
	} {
		m.Show(Line{Heading: fmt.Sprintf("%d. %s", i+1, step.title)})
		if err := step.run(ctx); err != nil {
			return Report{}, fmt.Errorf("step %d: %w", i+1, err)
		}
	}
	return m.check(ctx)
}

func (m *migration) begin(ctx context.Context) error {
	if err := m.app.produce(ctx, m.fromKafka[:history]); err != nil {
		return err
	}
	m.tell("The shop has written %d orders.", history)
	got, err := consume(ctx, m.member, history)
	return m.bill(got, err, "Consumer group "+group+" has read %s.")
}

func (m *migration) backfill(ctx context.Context) error {
	if err := errors.Join(m.command(ctx, "apply", "--yes"), m.CreateSubscription(Subscription, Topic)); err != nil {
		return err
	}
	// A person is slower than this. A bridge that starts sooner reports the new resources as missing at first.
	retry.Sleep(ctx, pubsubd.RoughCreationDelay)
	address, status, err := m.StartBridge()
	if err != nil {
		return err
	}
	m.status = status
	m.Show(Line{Command: "run &"})
	if err := errors.Join(m.writeConfig(address), m.awaitEchoes(ctx, history),
		m.app.produce(ctx, m.fromKafka[history:beforeCutover]), m.awaitEchoes(ctx, beforeCutover)); err != nil {
		return err
	}
	m.tell("The bridge has copied the %d, and %d more that the shop has written since.", history, beforeCutover-history)
	return nil
}

func (m *migration) verify(ctx context.Context) error {
	// Only a message from clearly before its start shows verify that its seek has worked. Without one it waits longer.
	retry.Sleep(ctx, 200*time.Millisecond)
	return m.command(ctx, "verify")
}

func (m *migration) cutOver(ctx context.Context) error {
	args := []string{"cutover", "--group", group, "--wait", "--yes"}
	m.Show(Line{Command: strings.Join(args, " ")})
	var output string
	heard := make(chan string, 1)
	both, running := errgroup.WithContext(ctx)
	both.Go(func() (err error) {
		defer close(heard)
		output, err = m.Command(running, func(line string) {
			if strings.HasPrefix(line, ready) && len(heard) == 0 {
				heard <- line
			}
		}, append(args, "--config", m.ConfigPath)...)
		return err
	})
	both.Go(func() error {
		line, isReady := <-heard
		if !isReady {
			return nil
		}
		m.Show(Line{Output: line})
		return m.stopConsumer(running)
	})
	if err := both.Wait(); err != nil {
		return err
	}
	m.Show(Line{Output: output})
	if err := m.awaitEchoes(ctx, PerSide); err != nil {
		return err
	}
	return m.billFromPubSub(ctx, "On Pub/Sub, "+group+" gets %s: those that it had not read in Kafka.")
}

// stopConsumer lets the group catch up first. Pub/Sub redelivers a publish request whole, so an offset inside one would repeat orders.
func (m *migration) stopConsumer(ctx context.Context) error {
	got, err := consume(ctx, m.member, beforeCutover-history)
	m.member.Close()
	if err := m.bill(got, err, "Group "+group+" reads the other %s and stops, and the shop goes on writing."); err != nil {
		return err
	}
	return m.app.produce(ctx, m.fromKafka[beforeCutover:])
}

func (m *migration) moveProducer(ctx context.Context) error {
	if err := m.app.publish(ctx, m.fromPubSub[:beforeRollback]); err != nil {
		return err
	}
	m.tell("The shop now publishes to Pub/Sub, and the bridge keeps Kafka complete.")
	if err := errors.Join(m.billFromPubSub(ctx, "On Pub/Sub, "+group+" gets %s."), m.awaitEchoes(ctx, PerSide+beforeRollback)); err != nil {
		return err
	}
	if err := m.awaitCommit(ctx); err != nil {
		return err
	}
	return m.command(ctx, "status")
}

func (m *migration) rollBack(ctx context.Context) error {
	if err := errors.Join(m.app.publish(ctx, m.fromPubSub[beforeRollback:]), m.awaitEchoes(ctx, 2*PerSide)); err != nil {
		return err
	}
	m.tell("The subscriber stops, and the shop publishes %d more.", PerSide-beforeRollback)
	if err := m.command(ctx, "rollback", "--group", group, "--yes"); err != nil {
		return err
	}
	got, err := m.app.catchUp(ctx, group)
	return m.bill(got, err, "Back on Kafka, "+group+" gets %s.")
}

func (m *migration) tell(format string, args ...any) {
	m.Show(Line{Text: fmt.Sprintf(format, args...)})
}

func (m *migration) command(ctx context.Context, args ...string) error {
	output, err := m.Command(ctx, func(string) {}, slices.Concat(args, []string{"--config", m.ConfigPath})...)
	m.Show(Line{Command: strings.Join(args, " "), Output: output})
	return err
}

func (m *migration) billFromPubSub(ctx context.Context, sentence string) error {
	got, err := m.drain(ctx, groupSubscription)
	return m.bill(got, err, sentence)
}

func (m *migration) bill(got []Order, err error, sentence string) error {
	if err == nil {
		m.billed = append(m.billed, got...)
		m.tell(sentence, units.Count(len(got), "order"))
	}
	return err
}

func (m *migration) drain(ctx context.Context, subscription string) (all []Order, err error) {
	for m.PubSub.Backlog(sandbox.SubscriptionName(subscription)) > 0 {
		pulled, err := m.app.pull(ctx, subscription)
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", subscription, err)
		}
		all = append(all, pulled...)
	}
	return all, nil
}

// awaitEchoes waits until that many copies have come back to the bridge. Nothing more can
// arrive for them then, so a duplicate would be there to see.
func (m *migration) awaitEchoes(ctx context.Context, count int64) error {
	for m.echoes() < count {
		if !retry.Sleep(ctx, 10*time.Millisecond) {
			return fmt.Errorf("wait for the bridge: %w", ctx.Err())
		}
	}
	return nil
}

// awaitCommit waits until Kafka, which status asks, knows how far the bridge has come.
func (m *migration) awaitCommit(ctx context.Context) error {
	cfg, err := config.Parse(m.ConfigPath, []byte(m.ConfigText))
	if err != nil {
		return err
	}
	for {
		if lag, err := m.app.unread(ctx, cfg.Links(nil)[0].Group); lag == 0 || err != nil {
			return err
		}
		retry.Sleep(ctx, 20*time.Millisecond) // once ctx ends, unread fails
	}
}

func (m *migration) echoes() (records int64) {
	for _, route := range m.status().Routes {
		records += route.Echoes.Records
	}
	return records
}
