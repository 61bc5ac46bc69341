package verify

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/store/deadletter"
)

// partsBudget is the memory for parts of letters. The rest goes to a file.
const partsBudget = 4 << 20

// A letterbox is a dead-letter topic. It is opened only once a record turns out to have no copy.
// One in Pub/Sub is read through a scratch subscription too, since even a lease on its own
// subscription would hide letters from a redrive.
type letterbox struct {
	kafkaTopic, pubsubTopic string
	log                     *kafkaLog
	feed                    *feed
	// complete is whether every letter made before the last read has been seen, and err why not.
	complete bool
	err      error

	mu        sync.Mutex
	parts     *deadletter.Spool
	assembler *deadletter.Assembler
	partsErr  error
}

func (p *pairing) letterboxOf(link config.Link) *letterbox {
	if link.DeadLetterKafkaTopic == "" && link.DeadLetterPubSubTopic == "" {
		return nil
	}
	for _, box := range p.boxes {
		if box.kafkaTopic == link.DeadLetterKafkaTopic && box.pubsubTopic == link.DeadLetterPubSubTopic {
			return box
		}
	}
	box := &letterbox{kafkaTopic: link.DeadLetterKafkaTopic, pubsubTopic: link.DeadLetterPubSubTopic, parts: deadletter.NewSpool(partsBudget)}
	box.assembler = deadletter.NewAssembler(box.parts)
	p.boxes = append(p.boxes, box)
	return box
}

func (p *pairing) readLetters(ctx context.Context, box *letterbox) {
	read := p.readKafkaLetters
	if box.kafkaTopic == "" {
		read = p.readPubSubLetters
	}
	complete, err := read(ctx, box)
	box.mu.Lock()
	defer box.mu.Unlock()
	box.err = errors.Join(err, box.partsErr)
	box.complete = complete && box.err == nil
}

func (p *pairing) readKafkaLetters(ctx context.Context, box *letterbox) (complete bool, err error) {
	if box.log == nil {
		box.log, err = openLog(ctx, p.kafka, p.clusterID, box.kafkaTopic)
	} else {
		err = box.log.refresh(ctx)
	}
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		return true, nil
	} else if err != nil {
		return false, err
	}
	return true, box.log.read(ctx, func(r *kgo.Record) {
		if piece, err := deadletter.ReadRecord(r); err == nil {
			p.seePiece(box, piece)
		}
	})
}

func (p *pairing) readPubSubLetters(ctx context.Context, box *letterbox) (complete bool, err error) {
	if box.err != nil {
		return false, box.err
	}
	if box.feed == nil {
		box.feed, err = p.openFeed(ctx, box.pubsubTopic, false)
		if err != nil {
			return false, err
		}
		return false, box.feed.start(ctx, time.Time{}, func(m *pubsubpb.PubsubMessage, _ int64) bool {
			if piece, err := deadletter.ReadMessage(m); err == nil {
				p.seePiece(box, piece)
			}
			return false
		})
	}
	if _, _, err := box.feed.silence(); err != nil {
		return false, err
	}
	e, err := box.feed.look(ctx)
	return e.drained, err
}

// seePiece notes a letter once it is whole. Part of one does not hold the record.
func (p *pairing) seePiece(box *letterbox, piece deadletter.Piece) {
	box.mu.Lock()
	defer box.mu.Unlock()
	letter, _, err := box.assembler.Add(piece)
	if err != nil {
		box.partsErr = fmt.Errorf("join the parts of a letter: %w", err)
	}
	if letter == nil {
		return
	}
	from := letter.Source
	for number, leg := range p.legs {
		l := p.logs[leg.log]
		_, mark := readRecord(&kgo.Record{Key: letter.Key, Value: letter.Value, Headers: letter.Headers, Timestamp: letter.Timestamp}, l.hop, from.BrokerTime)
		s := sighting{leg: uint16(number), role: asLetter}
		switch {
		case letter.Direction != leg.direction:
			continue
		case leg.direction == config.ToKafka && letter.Destination == l.topic && from.Subscription == leg.link.Subscription:
			s.id = identify([]byte(mark.id))
		case leg.direction == config.ToPubSub && letter.Destination == p.topic && from.Topic == l.topic && leg.isCurrent(from):
			s.id = leg.sourceIdentity(mark, from.Partition, from.Offset)
		default:
			continue
		}
		p.sightings.add(s)
	}
}

// isCurrent reports whether a letter is of the record that has its offset today.
func (leg *leg) isCurrent(from deadletter.Source) bool {
	g := leg.generationAt(from.Partition, from.Offset)
	return g.prefix != unnamed && g.id == from.TopicID
}

func (box *letterbox) close(ctx context.Context) (err error) {
	if box.feed != nil {
		err = box.feed.close(ctx)
	}
	box.parts.Close()
	return err
}
