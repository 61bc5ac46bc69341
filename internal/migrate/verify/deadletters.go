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

// A deadLetterTopic is opened only once a record turns out to have no copy. One in Pub/Sub is read through a scratch
// subscription too, since even a lease on its own subscription would hide letters from a redrive.
type deadLetterTopic struct {
	deadletter.Target
	log    *kafkaLog
	reader *topicReader
	// complete is whether every letter made before the last read has been seen, and err why not.
	complete bool
	err      error

	mu        sync.Mutex
	assembler *deadletter.Assembler
	partsErr  error
}

func (p *pairing) deadLetterTopicOf(link config.Link) *deadLetterTopic {
	target := deadletter.Target{KafkaTopic: link.DeadLetterKafkaTopic, PubSubTopic: link.DeadLetterPubSubTopic}
	if target == (deadletter.Target{}) {
		return nil
	}
	for _, letters := range p.letterTopics {
		if letters.Target == target {
			return letters
		}
	}
	letters := &deadLetterTopic{Target: target, assembler: deadletter.NewAssembler(int(p.weight.of(partsBudget)))}
	p.letterTopics = append(p.letterTopics, letters)
	return letters
}

func (p *pairing) readLetters(ctx context.Context, letters *deadLetterTopic) {
	read := p.readKafkaLetters
	if letters.KafkaTopic == "" {
		read = p.readPubSubLetters
	}
	complete, err := read(ctx, letters)
	letters.mu.Lock()
	defer letters.mu.Unlock()
	letters.err = errors.Join(err, letters.partsErr)
	letters.complete = complete && letters.err == nil
}

func (p *pairing) readKafkaLetters(ctx context.Context, letters *deadLetterTopic) (complete bool, err error) {
	if letters.log == nil {
		letters.log, err = openLog(ctx, p.env.Kafka, p.clusterID, letters.KafkaTopic)
	} else {
		err = letters.log.refresh(ctx)
	}
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		return true, nil
	} else if err != nil {
		return false, err
	}
	return true, letters.log.read(ctx, p.weight, func(r *kgo.Record) {
		if piece, err := deadletter.ReadRecord(r); err == nil {
			p.observePiece(letters, piece)
		}
	})
}

func (p *pairing) readPubSubLetters(ctx context.Context, letters *deadLetterTopic) (complete bool, err error) {
	if letters.err != nil {
		return false, letters.err
	}
	if letters.reader == nil {
		letters.reader, err = p.openTopicReader(ctx, letters.PubSubTopic, false)
		if err != nil {
			return false, err
		}
		return false, letters.reader.start(ctx, time.Time{}, func(m *pubsubpb.PubsubMessage, _ int64) bool {
			if piece, err := deadletter.ReadMessage(m); err == nil {
				p.observePiece(letters, piece)
			}
			return false
		})
	}
	e, err := letters.reader.look(ctx)
	return e.drained, err
}

// observePiece notes a letter once it is whole. Part of one does not hold the record.
func (p *pairing) observePiece(letters *deadLetterTopic, piece deadletter.Piece) {
	letters.mu.Lock()
	defer letters.mu.Unlock()
	letter, _, err := letters.assembler.Add(piece)
	if err != nil {
		letters.partsErr = fmt.Errorf("join the parts of a letter: %w", err)
	}
	if letter == nil {
		return
	}
	from := letter.Source
	for number, leg := range p.legs {
		l := p.logs[leg.log]
		_, mark := readRecord(&kgo.Record{Key: letter.Key, Value: letter.Value, Headers: letter.Headers, Timestamp: letter.Timestamp}, l.hop, from.BrokerTime)
		s := observation{leg: uint16(number), role: asLetter}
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
		p.observations.add(s)
	}
}

// isCurrent reports whether a letter is of the record that has its offset today.
func (leg *leg) isCurrent(from deadletter.Source) bool {
	g := leg.generationAt(from.Partition, from.Offset)
	return g.prefix != unnamed && g.id == from.TopicID
}
