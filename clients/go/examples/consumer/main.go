// Consumer prints each record of a subscription once, as KEY, a tab and VALUE. A tombstone is its key alone.
// It takes FERRY_ROUTE, FERRY_SUBSCRIPTION and FERRY_CONSUMED from `topicferry handoff --group`.
package main

import (
	"context"
	"log"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"cloud.google.com/go/pubsub/v2"

	"github.com/topicferry/topicferry/clients/go/examples/internal/connect"
	"github.com/topicferry/topicferry/clients/go/ferry"
)

func main() {
	if err := consume(); err != nil {
		log.Fatal(err)
	}
}

func consume() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	route, err := ferry.ParseRoute(os.Getenv("FERRY_ROUTE"))
	if err != nil {
		return err
	}
	filter, err := ferry.NewFilter(os.Getenv("FERRY_CONSUMED"), nil)
	if err != nil {
		return err
	}
	client, err := connect.To(ctx, route)
	if err != nil {
		return err
	}
	defer client.Close()

	return client.Subscriber(os.Getenv("FERRY_SUBSCRIPTION")).Receive(ctx, func(ctx context.Context, m *pubsub.Message) {
		if _, err := filter.Once(ctx, route.Record(m), handle); err != nil {
			log.Printf("message %s will come again: %v", m.ID, err)
			m.Nack()
			return
		}
		m.Ack()
	})
}

func handle(_ context.Context, record ferry.Record) error {
	line := record.Key
	if record.Value != nil {
		line = slices.Concat(line, []byte("\t"), record.Value)
	}
	_, err := os.Stdout.Write(slices.Concat(line, []byte("\n")))
	return err
}
