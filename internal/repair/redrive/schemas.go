package redrive

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/internal/schema"
	"github.com/topicferry/topicferry/internal/store/deadletter"
)

// unframe gives what the bridge would publish of a record, unless the topic's schema lacks its version.
func (c *Client) unframe(ctx context.Context, link *config.Link, record *kgo.Record) (value schema.Unframed, err error) {
	err = retry.Calls.Do(ctx, env.IsOutage, func() (err error) {
		value, err = c.Registry.Codec(*link).Unframe(ctx, record)
		if err != nil {
			return err
		}
		return c.gateOf(link).Check(ctx, value.Writer)
	})
	return value, refuseIfOwnFault(err)
}

// frame finishes a record that the bridge did not get to frame. One that Kafka refused is framed already.
func (c *Client) frame(ctx context.Context, link *config.Link, reason deadletter.Reason, record *kgo.Record) error {
	if reason != deadletter.Undecodable && reason != deadletter.Forwarded {
		return nil
	}
	return refuseIfOwnFault(retry.Calls.Do(ctx, env.IsOutage, func() error { return c.Registry.Codec(*link).Frame(ctx, record) }))
}

func (c *Client) gateOf(link *config.Link) *schema.Gate {
	gate, _ := c.gates.LoadOrStore(link, c.Registry.Codec(*link).Gate(c.Pool, link.PubSubTopic))
	return gate.(*schema.Gate)
}

// refuseIfOwnFault turns an error about this letter's value or schema version into a refusal, so that other letters
// still pass.
func refuseIfOwnFault(err error) error {
	_, undecodable := errors.AsType[*schema.UndecodableError](err)
	if undecodable || schema.TopicProblem(err) != nil {
		return refusal{err}
	}
	return err
}
