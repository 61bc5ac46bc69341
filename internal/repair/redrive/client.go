// Package redrive finds dead letters and sends them on to their destinations.
package redrive

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/env"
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

// A Client lists and redrives the dead letters of one configuration. Close every listing before it.
type Client struct {
	*env.Env
	producer  *deadletter.Producer
	links     []env.Link
	clusterID string
	// inspections has an entry for each link that a letter was published through.
	inspections sync.Map
}

// Open reads the credentials. It does not connect.
func Open(cfg *config.Config, log *zap.Logger) (*Client, error) {
	e, err := env.Open(cfg, log, env.Kafka(), env.State(receipts.Kind), env.PubSub, env.Registry)
	if err != nil {
		return nil, err
	}
	producer, err := deadletter.NewProducer(e.Dialer)
	if err != nil {
		e.Close()
		return nil, err
	}
	e.OnClose(producer.Close)
	return &Client{Env: e, producer: producer}, nil
}

// readReceipts reports false if there is no state topic, and so no receipt.
func (c *Client) readReceipts(ctx context.Context) (exists bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err = c.State.Sync(ctx)
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		return false, nil
	}
	return true, err
}

// prepareReceipts proves that receipts can be written, before anything is sent that would need one.
func (c *Client) prepareReceipts(ctx context.Context) error {
	if _, err := c.readReceipts(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return receipts.PutCreating(ctx, c.State, receiptFor("last-run"))
}

func receiptFor(id string) map[string]receipt {
	return map[string]receipt{id: {Time: time.Now().UTC()}}
}
