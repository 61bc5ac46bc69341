package group

import (
	"context"
	"errors"
	"net"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/internal/kafka"
)

// A coordinator sends requests to the broker that runs a group. It keeps one connection, and a second for a while
// after a rebalance. Groups cannot share them, since a broker answers a connection's requests one at a time.
type coordinator struct {
	group   string
	cluster *kgo.Client
	dialer  *kafka.Dialer

	mu sync.Mutex
	// client has address as its only seed, and is asked for nothing else, so it connects to no other broker.
	client  *kgo.Client
	address string
	// trusted is false after a failure, until the cluster has been asked again.
	trusted bool
}

// Request implements kmsg.Requestor. It makes one attempt.
func (c *coordinator) Request(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	client, err := c.connect(ctx)
	if err != nil {
		return nil, err
	}
	response, err := client.SeedBrokers()[0].Request(ctx, request)
	if err != nil && !errors.Is(err, context.Canceled) {
		c.doubt()
	}
	return response, err
}

// check returns the error of an answer's code, and notes if that says that the group has moved.
func (c *coordinator) check(code int16) error {
	err := kerr.ErrorForCode(code)
	if kafka.LacksCoordinator(err) {
		c.doubt()
	}
	return err
}

func (c *coordinator) doubt() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.trusted = false
}

func (c *coordinator) connect(ctx context.Context) (*kgo.Client, error) {
	c.mu.Lock()
	client, trusted := c.client, c.trusted
	c.mu.Unlock()
	if trusted {
		return client, nil
	}
	address, err := c.find(ctx)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if address != c.address {
		// franz-go cannot be kept from loading metadata, only made to do so seldom.
		client, err = c.dialer.Client(kgo.SeedBrokers(address), kgo.MetadataMaxAge(time.Hour))
		if err != nil {
			return nil, err
		}
		if c.client != nil {
			c.client.Close() // which also ends a join that waits for the old coordinator
		}
		c.client, c.address = client, address
	}
	c.trusted = true
	return c.client, nil
}

func (c *coordinator) find(ctx context.Context) (address string, err error) {
	request := kmsg.NewPtrFindCoordinatorRequest()
	request.CoordinatorKey = c.group
	response, err := request.RequestWith(ctx, c.cluster)
	if err != nil {
		return "", err
	}
	return net.JoinHostPort(response.Host, strconv.Itoa(int(response.Port))), kerr.ErrorForCode(response.ErrorCode)
}

func (c *coordinator) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.client != nil {
		c.client.Close()
	}
}

// transient reports a failure that says nothing about our place in the group, such as an outage or a coordinator that moves.
func transient(err error) bool {
	answer, answered := errors.AsType[*kerr.Error](err)
	return !answered || answer.Retriable
}
