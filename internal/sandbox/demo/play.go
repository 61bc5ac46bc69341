package demo

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/ui/units"
)

const (
	kafkaApp  = "shop"
	pubsubApp = "cloud"
	patience  = 2 * time.Minute

	// Where the story changes sides, in orders of one producer.
	history        = 800
	readInKafka    = 650
	beforeRollback = 700
)

// Operator is the program as a user would drive it.
type Operator struct {
	// Command runs a command line to its end, and returns its result.
	Command func(ctx context.Context, args ...string) (string, error)
	// StartBridge does what run does, in the background, and returns the address of the status page.
	StartBridge func() (address string, status func() health.Status, err error)
	// Show is told each line of the story as it happens.
	Show func(Line)
}

// A Line has a heading, a sentence, or a command with its output.
type Line struct{ Heading, Text, Command, Output string }

// A play is one run through the story.
type play struct {
	*Stage
	Operator
	app                   *clients
	status                func() health.Status
	fromKafka, fromPubSub []Order
	// billed is what the consuming application has got, from either side.
	billed []Order
}

// Play migrates the topic, takes its consumer back to Kafka, and checks what everyone has seen.
func (s *Stage) Play(ctx context.Context, operator Operator) (Report, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	app, err := s.connect()
	if err != nil {
		return Report{}, err
	}
	defer app.close()
	p := &play{Stage: s, Operator: operator, app: app, fromKafka: orders(kafkaApp), fromPubSub: orders(pubsubApp)}
	for i, act := range []struct {
		title string
		play  func(context.Context) error
	}{
		{"Everything runs on Kafka", p.begin},
		{"Make the Pub/Sub side, and copy the topic", p.backfill},
		{"Prove the copy", p.verify},
		{"Move the consumer", p.cutOver},
		{"Move the producer", p.moveProducer},
		{"Take the consumer back", p.rollBack},
	} {
		p.Show(Line{Heading: fmt.Sprintf("%d. %s", i+1, act.title)})
		if err := act.play(ctx); err != nil {
			return Report{}, fmt.Errorf("step %d: %w", i+1, err)
		}
	}
	return p.check(ctx)
}

func (p *play) begin(ctx context.Context) error {
	if err := p.app.produce(ctx, p.fromKafka[:history]); err != nil {
		return err
	}
	p.tell("The shop has written %d orders.", history)
	return p.billFromKafka(ctx, readInKafka, "Consumer group "+group+" has read %s.")
}

func (p *play) backfill(ctx context.Context) error {
	if err := errors.Join(p.command(ctx, "apply", "--yes"), p.CreateSubscription(Subscription, Topic)); err != nil {
		return err
	}
	address, status, err := p.StartBridge()
	if err != nil {
		return err
	}
	p.status = status
	p.Show(Line{Command: "run &"})
	if err := errors.Join(p.writeConfig(address), p.app.produce(ctx, p.fromKafka[history:]), p.awaitEchoes(ctx, PerSide)); err != nil {
		return err
	}
	p.tell("The bridge has copied the %d, and %d more that the shop wrote meanwhile.", history, PerSide-history)
	return nil
}

func (p *play) verify(ctx context.Context) error { return p.command(ctx, "verify") }

func (p *play) cutOver(ctx context.Context) error {
	if err := p.command(ctx, "cutover", "--group", group, "--yes"); err != nil {
		return err
	}
	return p.billFromPubSub(ctx, "On Pub/Sub, "+group+" gets %s: those that it had not read in Kafka.")
}

func (p *play) moveProducer(ctx context.Context) error {
	if err := p.app.publish(ctx, p.fromPubSub[:beforeRollback]); err != nil {
		return err
	}
	p.tell("The shop now publishes to Pub/Sub, and the bridge keeps Kafka complete.")
	if err := errors.Join(p.billFromPubSub(ctx, "On Pub/Sub, "+group+" gets %s."), p.awaitEchoes(ctx, PerSide+beforeRollback)); err != nil {
		return err
	}
	if err := p.awaitCommit(ctx); err != nil {
		return err
	}
	return p.command(ctx, "status")
}

func (p *play) rollBack(ctx context.Context) error {
	if err := errors.Join(p.app.publish(ctx, p.fromPubSub[beforeRollback:]), p.awaitEchoes(ctx, 2*PerSide)); err != nil {
		return err
	}
	p.tell("The subscriber stops, and the shop publishes %d more.", PerSide-beforeRollback)
	if err := p.command(ctx, "rollback", "--group", group, "--yes"); err != nil {
		return err
	}
	unread, err := p.app.unread(ctx, group)
	if err != nil {
		return err
	}
	return p.billFromKafka(ctx, unread, "Back on Kafka, "+group+" gets %s.")
}

func (p *play) tell(format string, args ...any) { p.Show(Line{Text: fmt.Sprintf(format, args...)}) }

func (p *play) command(ctx context.Context, args ...string) error {
	output, err := p.Command(ctx, slices.Concat(args, []string{"--config", p.ConfigPath})...)
	p.Show(Line{Command: strings.Join(args, " "), Output: output})
	return err
}

func (p *play) billFromKafka(ctx context.Context, count int, story string) error {
	got, err := p.app.consume(ctx, group, count)
	return p.bill(got, err, story)
}

func (p *play) billFromPubSub(ctx context.Context, story string) error {
	got, err := p.drain(ctx, groupSubscription)
	return p.bill(got, err, story)
}

func (p *play) bill(got []Order, err error, story string) error {
	if err == nil {
		p.billed = append(p.billed, got...)
		p.tell(story, units.Count(len(got), "order"))
	}
	return err
}

func (p *play) drain(ctx context.Context, subscription string) (all []Order, err error) {
	for p.PubSub.Backlog(sandbox.SubscriptionName(subscription)) > 0 {
		pulled, err := p.app.pull(ctx, subscription)
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", subscription, err)
		}
		all = append(all, pulled...)
	}
	return all, nil
}

// awaitEchoes waits until that many copies have come back to the bridge. Nothing more can
// arrive for them then, so a duplicate would be there to see.
func (p *play) awaitEchoes(ctx context.Context, count int64) error {
	for p.echoes() < count {
		if !retry.Sleep(ctx, 10*time.Millisecond) {
			return fmt.Errorf("wait for the bridge: %w", ctx.Err())
		}
	}
	return nil
}

// awaitCommit waits until Kafka, which status asks, knows how far the bridge has come.
func (p *play) awaitCommit(ctx context.Context) error {
	cfg, err := config.Parse(p.ConfigPath, []byte(p.ConfigText))
	if err != nil {
		return err
	}
	for {
		if lag, err := p.app.unread(ctx, cfg.Links(nil)[0].Group); lag == 0 || err != nil {
			return err
		}
		retry.Sleep(ctx, 20*time.Millisecond) // once ctx ends, unread fails
	}
}

func (p *play) echoes() (records int64) {
	for _, route := range p.status().Routes {
		records += route.Echoes.Records
	}
	return records
}
