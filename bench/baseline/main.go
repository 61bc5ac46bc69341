// Command baseline is the bridge that a skilled user would write with franz-go and Google's client library.
// It writes the same attributes as topicferry, with the library's limits raised, and neither commits nor retries.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"cloud.google.com/go/pubsub/v2"
	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/api/option"
)

const connections = 16

// These are as long as topicferry's digests and checksum. The baseline sends them and is spared computing them.
const (
	digest = "AAAAAAAA"
	via    = "1." + digest + digest + ".AAAAAAAAAAA"
)

type settings struct {
	brokers, kafkaTopic, group   string
	project, topic, subscription string
	ordering                     string
	endpoint, credentials        string
}

func (s settings) seeds() []string { return strings.Split(s.brokers, ",") }

// kafkaOptions adds TLS for a distant cluster, and fetches and buffers that are large enough to fill the round trip.
func (s settings) kafkaOptions(options ...kgo.Opt) []kgo.Opt {
	if s.endpoint == "" {
		return options
	}
	return append(options, kgo.DialTLS(), kgo.FetchMaxPartitionBytes(8<<20), kgo.MaxBufferedRecords(maxPublishing))
}

func (s settings) pubsubOptions() []option.ClientOption {
	options := []option.ClientOption{option.WithGRPCConnectionPool(connections)}
	if s.endpoint == "" {
		return options
	}
	return append(options, option.WithEndpoint(s.endpoint), option.WithAuthCredentialsFile(option.ServiceAccount, s.credentials))
}

func main() {
	var s settings
	flag.StringVar(&s.brokers, "brokers", "", "Kafka brokers, separated by commas")
	flag.StringVar(&s.kafkaTopic, "kafka-topic", "", "the Kafka topic")
	flag.StringVar(&s.group, "group", "", "the consumer group")
	flag.StringVar(&s.project, "project", "", "the Pub/Sub project")
	flag.StringVar(&s.topic, "topic", "", "the Pub/Sub topic to publish to")
	flag.StringVar(&s.subscription, "subscription", "", "the subscription to copy to Kafka, instead of publishing")
	flag.StringVar(&s.ordering, "ordering", "key", "key, lanes or none")
	flag.StringVar(&s.endpoint, "endpoint", "", "a distant Pub/Sub with TLS; Kafka is then taken to be the same")
	flag.StringVar(&s.credentials, "credentials", "", "the service account key for that endpoint")
	flag.Parse()
	if err := run(s); err != nil {
		fmt.Fprintln(os.Stderr, "baseline:", err)
		os.Exit(1)
	}
}

func run(s settings) error {
	if os.Getenv("PUBSUB_EMULATOR_HOST") == "" && (s.endpoint == "" || s.credentials == "") {
		return errors.New("set PUBSUB_EMULATOR_HOST, or -endpoint and -credentials: the baseline is only for the benchmark")
	}
	signalled, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, fail := context.WithCancelCause(signalled)
	defer fail(nil)

	client, err := pubsub.NewClient(ctx, s.project, s.pubsubOptions()...)
	if err != nil {
		return err
	}
	defer client.Close()
	if s.subscription != "" {
		err = toKafka(ctx, fail, client, s)
	} else {
		err = toPubSub(ctx, fail, client, s)
	}
	if signalled.Err() != nil {
		return nil
	}
	return errors.Join(err, context.Cause(ctx))
}
