// Producer publishes each line of its input as a record: KEY, a tab and VALUE. A key alone is a tombstone.
// It takes FERRY_ROUTE from `topicferry handoff --topic`, and exits 0 once Pub/Sub holds every record.
package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"log"
	"os"

	"cloud.google.com/go/pubsub/v2"

	"github.com/topicferry/topicferry/clients/go/examples/internal/connect"
	"github.com/topicferry/topicferry/clients/go/ferry"
)

// inFlight bounds the records that wait for Pub/Sub's answer.
const inFlight = 1000

var headers = []ferry.Header{{Name: "source", Value: []byte("shop")}, {Name: "format", Value: []byte("text")}}

func main() {
	if err := produce(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func produce(ctx context.Context) error {
	route, err := ferry.ParseRoute(os.Getenv("FERRY_ROUTE"))
	if err != nil {
		return err
	}
	client, err := connect.To(ctx, route)
	if err != nil {
		return err
	}
	defer client.Close()
	publisher := client.Publisher(route.Topic())
	publisher.EnableMessageOrdering = true
	defer publisher.Stop()

	var results []*pubsub.PublishResult
	for lines := bufio.NewReader(os.Stdin); ; {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) && len(line) == 0 {
			break
		} else if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		key, value, _ := bytes.Cut(bytes.TrimSuffix(line, []byte("\n")), []byte("\t"))
		message, err := route.Message(key, value, headers...)
		if err != nil {
			return err
		}
		results = append(results, publisher.Publish(ctx, message))
		if len(results) > inFlight {
			if _, err := results[0].Get(ctx); err != nil {
				return err
			}
			results = results[1:]
		}
	}
	for _, result := range results {
		if _, err := result.Get(ctx); err != nil {
			return err
		}
	}
	return nil
}
