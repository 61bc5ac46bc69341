package redrive

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/schema"
	"github.com/topicferry/topicferry/internal/store/deadletter"
)

// unframe gives what the bridge would publish of a record, unless the topic's schema lacks its version.
func (d *Desk) unframe(ctx context.Context, link *config.Link, record *kgo.Record) (value schema.Unframed, err error) {
	err = retryCall(ctx, mayPassForSchemas, func() (err error) {
		value, err = d.registry.Codec(*link).Unframe(ctx, record)
		if err != nil {
			return err
		}
		return d.gateOf(link).Check(ctx, value.Writer)
	})
	return value, blameLetter(err)
}

// frame finishes a record that the bridge did not get to frame. One that Kafka refused is framed already.
func (d *Desk) frame(ctx context.Context, link *config.Link, reason deadletter.Reason, record *kgo.Record) error {
	if reason != deadletter.Undecodable && reason != deadletter.Forwarded {
		return nil
	}
	return blameLetter(retryCall(ctx, mayPassForSchemas, func() error { return d.registry.Codec(*link).Frame(ctx, record) }))
}

func (d *Desk) gateOf(link *config.Link) *schema.Gate {
	gate, _ := d.gates.LoadOrStore(link, d.registry.Codec(*link).Gate(d.pool, link.PubSubTopic))
	return gate.(*schema.Gate)
}

func mayPassForSchemas(err error) bool {
	return schema.IsOutage(err) || mayPassInPubSub(err)
}

// blameLetter makes a refusal of what says nothing about the letters of other versions.
func blameLetter(err error) error {
	_, undecodable := errors.AsType[*schema.UndecodableError](err)
	if undecodable || schema.TopicProblem(err) != nil {
		return refusal{err}
	}
	return err
}
