package verify

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/pubsub/filter"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/internal/schema"
	"github.com/topicferry/topicferry/internal/store/note"
	"github.com/topicferry/topicferry/internal/store/state"
	"github.com/topicferry/topicferry/mapping"
)

// roundPolicy spaces out the rounds that look for records which are still absent, since each costs administrative
// calls.
var roundPolicy = retry.Policy{Initial: 250 * time.Millisecond, Max: 5 * time.Second}

// A pairing is one Pub/Sub topic with the Kafka topics that it is joined to. Each is read once, for all legs.
type pairing struct {
	*verifier
	topic, hop string
	legs       []*leg
	// chosen are the same, but by content they include those that the one leg stands for.
	chosen []*leg
	// links has the first link of each Kafka topic, and logs and unframers follow its order. Those unframers serve a
	// comparison by content, whose one leg stands for all the logs.
	links        []config.Link
	logs         []*kafkaLog
	unframers    []*unframer
	letterTopics []*deadLetterTopic
	// merged holds every Kafka topic that the config copies to this one, chosen or not.
	merged   map[string]bool
	cutovers func() cutovers

	// weight is its part of the memory.
	weight weight
	reader *topicReader
	// from is the publish time at which reading starts. It is zero for the whole topic.
	from         time.Time
	observations diskSorter[observation]
	// refusesTombstones is asked only if a route drops them.
	refusesTombstones bool
	// shownPending is this pairing's share of the verifier's pending.
	shownPending int64
	// trial says that it ends as soon as a record is missing, since another look will follow.
	trial bool
}

// A leg is one direction of one link. By content, one leg stands for the whole pairing.
type leg struct {
	link config.Link
	// name is the state.LinkName of the link as it is configured.
	name      string
	direction config.Direction
	log       int
	// twoWay is whether applications are meant to write to the destination too.
	twoWay, ordered bool
	letters         *deadLetterTopic
	unframer        *unframer
	// discards are by their source's offset or message.
	discards map[place]discard
	// mended has what an earlier run found lacking, and says of each whether this one has seen it copied or given up.
	mended map[state.Lack]bool
	// starts and ends are the log's at the start. Unlike the log's own, they never change.
	starts, ends []int64

	// commits and generations are by partition, on a leg towards Pub/Sub. The generations stay as they were at the
	// start, and renamed says that the bridge has begun a new one since.
	commits     []note.Committed
	generations [][]generation
	renamed     bool

	// The rest describe the bridge's subscription, towards Kafka.
	passes          filter.Filter
	receivesInOrder bool
	ackedBefore     time.Time
	lastLook        ackLook
	unwrapped       bool
	// shaper is nil on most routes.
	shaper *mapping.Decoder

	// progressErr says why the bridge's commits or acks are unknown.
	progressErr error
	// doubt is a fault of the leg that keeps it from being compared.
	doubt error
	notes []string
}

// compare reports whatever goes wrong as a doubt. Its error is only about scratch subscriptions that it could not
// delete. A trial that lacks a message returns no comparison.
func (p *pairing) compare(ctx context.Context) (comparisons []Comparison, cleaning error) {
	if doubt := p.legs[0].doubt; doubt != nil {
		return p.failed(doubt), nil
	}
	p.hop, p.observations.compare, p.observations.length = hop(p.topic), compareObservations, p.weight.of(runLength)
	p.cutovers = sync.OnceValue(func() cutovers { return p.readCutovers(ctx) })
	defer func() {
		if p.reader != nil {
			cleaning = p.reader.close(ctx)
		}
		for _, letters := range p.letterTopics {
			if letters.reader != nil {
				cleaning = errors.Join(cleaning, letters.reader.close(ctx))
			}
			letters.assembler.Close()
		}
		p.observations.close()
	}()
	if err := p.open(ctx); err != nil {
		return p.failed(err), nil
	}
	results, e, err := p.settle(ctx)
	if err != nil {
		return p.failed(err), nil
	} else if p.trial && e.drained && p.lacksMessages(results) {
		return nil, nil
	}
	return p.verdicts(results, e), nil
}

// open fixes both end points and starts to read Pub/Sub.
func (p *pairing) open(ctx context.Context) (err error) {
	for _, link := range p.links {
		l, err := openLog(ctx, p.env.Kafka, p.clusterID, link.KafkaTopic)
		if err != nil {
			return err
		}
		p.logs, p.unframers = append(p.logs, l), append(p.unframers, p.unframerOf(ctx, link))
	}
	for _, leg := range p.legs {
		for _, partition := range p.logs[leg.log].partitions {
			leg.starts, leg.ends = append(leg.starts, partition.start), append(leg.ends, partition.end)
		}
		leg.shaper, leg.unframer = shaperOf(leg.link), p.unframerOf(ctx, leg.link)
		if p.By != ByContent {
			leg.letters = p.deadLetterTopicOf(leg.link)
		}
		if leg.direction == config.ToPubSub {
			p.readCommits(ctx, leg)
		}
	}
	p.placeDiscards(ctx)
	p.reader, err = p.openTopicReader(ctx, p.topic, true)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(p.links, dropsTombstones) || slices.ContainsFunc(p.legs, func(leg *leg) bool { return dropsTombstones(leg.link) }) {
		p.refusesTombstones, err = schema.RefusesTombstones(ctx, p.workspace.Conn(), p.reader.topic)
		if err != nil {
			return err
		}
	}
	if err := p.narrow(ctx); err != nil {
		return err
	}
	for _, l := range p.logs {
		for _, partition := range l.partitions {
			p.expected.Add(2 * max(0, partition.stable-partition.next))
		}
	}
	var d digester
	return p.reader.start(ctx, p.from, func(m *pubsubpb.PubsubMessage, delivery int64) bool {
		p.read.Add(1)
		return p.observeMessage(m, delivery, &d)
	})
}

// narrow leaves unread what cannot bear on the window.
func (p *pairing) narrow(ctx context.Context) error {
	if p.Since.IsZero() {
		return nil
	}
	from := p.Since
	for number, l := range p.logs {
		// A copy in Kafka keeps the timestamp of its birth, which may be long before the window.
		if !slices.ContainsFunc(p.legs, func(leg *leg) bool { return leg.log == number && leg.direction == config.ToKafka }) {
			if err := l.skipTo(ctx, p.Since.Add(-windowMargin)); err != nil {
				return err
			}
		}
	}
	for _, leg := range p.legs {
		for number, commit := range leg.commits {
			// A producer chooses its timestamps, so only the bridge's notes say when a record was published.
			partition := p.logs[leg.log].partitions[number]
			checkpoint, _ := commit.Note.Checkpoints.Before(partition.from)
			if partition.from < partition.end && checkpoint.Time.Before(from) {
				from = checkpoint.Time
			}
		}
	}
	if !from.IsZero() {
		p.from = from.Add(min(p.reader.point.Skew, 0) - windowMargin)
	}
	return nil
}

func (p *pairing) readCommits(ctx context.Context, leg *leg) {
	l := p.logs[leg.log]
	offsets, err := p.env.LinkCommits(ctx, env.Link{Link: leg.link, Partitions: int32(len(leg.ends))})
	leg.progressErr = err
	if err != nil && leg.commits != nil {
		return
	}
	first := leg.commits == nil
	for number := range leg.ends {
		commit := note.Find(offsets, l.topic, int32(number))
		if !commit.In(state.TopicID(l.id)) {
			commit = note.Committed{Offset: -1}
		}
		switch generations := l.generationsOf(commit); {
		case first:
			leg.commits, leg.generations = append(leg.commits, commit), append(leg.generations, generations)
		case newest(generations).prefix != newest(leg.generations[number]).prefix:
			leg.renamed = true // so this commit is about other records than were read
		default:
			leg.commits[number] = commit
		}
	}
}

func (p *pairing) readKafka(ctx context.Context) error {
	defer p.work(p.weight)()
	var d digester
	for number, l := range p.logs {
		if err := l.read(ctx, p.weight, func(r *kgo.Record) {
			p.read.Add(1)
			p.observeRecord(number, r, &d)
		}); err != nil {
			return err
		}
	}
	return nil
}

// settle judges the observations, again and again, until nothing is open or the time is up.
func (p *pairing) settle(ctx context.Context) ([]legResult, readState, error) {
	if err := p.readKafka(ctx); err != nil {
		return nil, readState{}, err
	}
	kafkaRead := time.Now()
	defer p.showPending(nil)
	var results []legResult
	var e readState
	var analyses int
	for round, notBefore := 1, kafkaRead; ; round++ {
		left, err := p.reader.awaitSilence(ctx, kafkaRead, notBefore)
		if err != nil {
			return nil, e, err
		}
		began := time.Now()
		e, err = p.gather(ctx, results, left)
		if err != nil {
			return nil, e, err
		}
		if !e.quiet && left > 0 {
			notBefore = time.Now().Add(roundPolicy.Delay(round))
			continue
		}
		analyses++
		firstAnalysis := analyses == 1
		results, err = p.judge(ctx, e)
		if err = errors.Join(err, p.unframingErr()); err != nil {
			return nil, e, err
		}
		// Even with no time left, the bridge's progress and its dead letters are read once, in a second round.
		if p.isSettled(results, e) || p.trial && e.drained && p.lacksMessages(results) || left <= 0 && !firstAnalysis {
			return results, e, nil
		}
		notBefore = time.Now()
		if !firstAnalysis {
			p.showPending(results)
			notBefore = notBefore.Add(max(roundPolicy.Delay(analyses), time.Since(began)))
		}
	}
}

func (p *pairing) showPending(results []legResult) {
	var pending int64
	for i := range results {
		pending += results[i].Pending
	}
	p.pending.Add(pending - p.shownPending)
	p.shownPending = pending
}

func (p *pairing) unframingErr() (first error) {
	for _, u := range p.unframers {
		first = cmp.Or(first, u.err())
	}
	for _, leg := range p.legs {
		first = cmp.Or(first, leg.unframer.err())
	}
	return first
}

// gather reads how far the bridge has got, and only then where its copies and letters would be.
// It looks further only for legs of which the last analysis left something open.
func (p *pairing) gather(ctx context.Context, last []legResult, left time.Duration) (e readState, err error) {
	var letterTopics []*deadLetterTopic
	for i, leg := range p.legs {
		if last == nil || !last[i].hasAbsent() {
			continue
		}
		// A commit counts only if its records still have half the timeout to show up.
		if leg.direction == config.ToPubSub && left > p.Timeout/2 {
			p.readCommits(ctx, leg)
		} else if leg.direction == config.ToKafka {
			p.readAcks(ctx, leg, last[i].Pending, left)
		}
		if leg.letters != nil && !slices.Contains(letterTopics, leg.letters) {
			letterTopics = append(letterTopics, leg.letters)
		}
	}
	e = p.reader.state()
	if last != nil || !e.drained { // or else awaitSilence has just looked
		e, err = p.reader.look(ctx)
	}
	if err != nil {
		return e, err
	}
	for _, l := range p.logs {
		if p.readsPubSubAsSource() || l.hasStuckTransaction() {
			if err := l.refresh(ctx); err != nil {
				return e, err
			}
		}
	}
	if p.readsPubSubAsSource() {
		err = p.readKafka(ctx)
	}
	for _, letters := range letterTopics {
		p.readLetters(ctx, letters)
	}
	return e, err
}

func (p *pairing) readsPubSubAsSource() bool {
	return slices.ContainsFunc(p.legs, func(leg *leg) bool { return leg.direction != config.ToPubSub })
}

func (a *legResult) hasAbsent() bool {
	return a.Missing+a.Pending+a.Unsure-a.opaque+a.Expired+a.Compacted > 0
}

// isSettled reports whether waiting could change nothing.
func (p *pairing) isSettled(results []legResult, e readState) bool {
	if !e.drained {
		return false
	}
	for i, leg := range p.legs {
		if leg.direction == config.ToPubSub && p.logs[leg.log].hasStuckTransaction() {
			return false
		}
		a := &results[i]
		if !a.hasAbsent() && a.orphans == 0 {
			continue
		}
		lettersDue := leg.letters != nil && !leg.letters.complete && leg.letters.err == nil
		// Kafka has an end, so what it lacks after the ack will not come. Pub/Sub may still deliver.
		mayCome := leg.direction != config.ToKafka || p.isBlocked()
		if a.Pending+a.orphans > 0 || a.Missing+a.Unsure > a.opaque && (mayCome || lettersDue) {
			return false
		}
		if lettersDue && leg.letters.log == nil && leg.letters.reader == nil {
			return false // what looks expired or compacted may be a letter
		}
	}
	return true
}

func (p *pairing) isBlocked() bool { return slices.ContainsFunc(p.logs, (*kafkaLog).blocked) }
