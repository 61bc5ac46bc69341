// Command verifyscale measures the memory of topicferry verify on a large topic. It runs the given binary
// against kfake and a Pub/Sub that makes each message when it is pulled, with one record left out.
//
//	go run ./bench/verifyscale -binary ./topicferry -records 10000000
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"math"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/grpc"

	"github.com/topicferry/topicferry/bench/internal/child"
	"github.com/topicferry/topicferry/internal/ui/units"
	"github.com/topicferry/topicferry/mapping"
)

const partitions = 8

var began = time.Now().Add(-time.Hour)

// record is the same whenever it is made. Each key comes about ten times.
func record(topic string, number int64) *kgo.Record {
	return &kgo.Record{
		Topic: topic, Partition: int32(number % partitions), Offset: number / partitions, Timestamp: began,
		Key: fmt.Append(nil, "key-", number%1_000_000), Value: fmt.Appendf(nil, "%0100d", number),
	}
}

func main() {
	binary := flag.String("binary", "./topicferry", "the binary to measure")
	records := flag.Int64("records", 10_000_000, "records in all")
	routes := flag.Int64("routes", 1, "routes that share them")
	flag.Parse()
	if err := measure(context.Background(), *binary, *records / *routes, *routes); err != nil {
		log.Fatal(err)
	}
}

func measure(ctx context.Context, binary string, each, routes int64) error {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.ClusterID("scale"))
	if err != nil {
		return err
	}
	defer cluster.Close()
	server := &generator{each: each, encoders: map[string]*mapping.Encoder{}}
	var entries []string
	for route := range routes {
		topic := fmt.Sprint("topic-", route)
		if err := fill(ctx, cluster, topic, each); err != nil {
			return err
		}
		server.encoders[topic] = mapping.NewEncoder(mapping.EncoderConfig{
			ClusterID: "scale", KafkaTopic: topic, TopicID: cluster.TopicInfo(topic).TopicID, PubSubTopic: "projects/scale-test/topics/" + topic,
		})
		entries = append(entries, fmt.Sprintf("{name: %[1]s, direction: to-pubsub, kafka: {topic: %[1]s, group: %[1]s}, pubsub: {topic: %[1]s}}", topic))
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	service := grpc.NewServer()
	pubsubpb.RegisterPublisherServer(service, server)
	pubsubpb.RegisterSubscriberServer(service, server)
	pubsubpb.RegisterSchemaServiceServer(service, server)
	go func() { _ = service.Serve(listener) }() // verify reports a server that has gone
	defer service.Stop()

	folder, err := os.MkdirTemp("", "topicferry-scale-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	config := filepath.Join(folder, "topicferry.yaml")
	text := fmt.Appendf(nil, "{kafka: {brokers: [%q]}, pubsub: {project: scale-test}, routes: [%s]}", cluster.ListenAddrs()[0], strings.Join(entries, ", "))
	if err := os.WriteFile(config, text, 0o600); err != nil {
		return err
	}
	started := time.Now()
	verify, err := child.Start(ctx, filepath.Join(folder, "log"), listener.Addr().String(),
		binary, "verify", "--config", config, "--timeout", "10s")
	if err != nil {
		return err
	}
	usage, outcome := verify.Wait(math.MaxInt64)
	fmt.Printf("%s\n%v; peak RSS %d kB, %s of CPU, %s in all\n", verify.LogTail(math.MaxInt32), outcome,
		usage.PeakRSS>>10, usage.CPU.Round(time.Second), time.Since(started).Round(time.Second))
	matched := each
	if each > lost {
		matched--
	}
	if want := fmt.Sprintf(": %s of %s matched", units.Number(matched*routes), units.Count(each*routes, "record")); !strings.Contains(verify.LogTail(1), want) {
		return fmt.Errorf("the figures do not count, since verify did not end with %q", want)
	}
	return nil
}

// fill also commits the whole topic, as the bridge would have.
func fill(ctx context.Context, cluster *kfake.Cluster, topic string, records int64) error {
	if err := cluster.CreateTopic(topic, partitions, nil); err != nil {
		return err
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	if err != nil {
		return err
	}
	defer client.Close()
	for number := range records {
		client.Produce(ctx, record(topic, number), nil) // verify reports a record that failed
	}
	if err := client.Flush(ctx); err != nil {
		return err
	}
	admin := kadm.NewClient(client)
	ends, err := admin.ListEndOffsets(ctx, topic)
	if err != nil {
		return err
	}
	return admin.CommitAllOffsets(ctx, topic, ends.Offsets())
}
