//go:build runbook

package runbook

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/protobuf/proto"

	"github.com/topicferry/topicferry/e2e/internal/harness"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// TestApplicationsMove moves the examples of the client libraries, as the guide for application teams tells.
func TestApplicationsMove(t *testing.T) {
	java, python, golang := buildExamples(t)
	kafka, pubsub := harness.StartCluster(t, 1, ""), harness.StartEmulator(t)
	for _, ordering := range []string{"key", "lanes"} {
		t.Run(ordering, func(t *testing.T) {
			t.Parallel()
			o := &operator{Runner: harness.NewAt(t, kafka.Addrs, pubsub), t: t, pubsub: pubsub, config: filepath.Join(t.TempDir(), "topicferry.yaml")}
			c := &company{operator: o}
			for _, pair := range [][2]examples{{java, python}, {python, golang}, {golang, java}} {
				writer, reader := pair[0], pair[1]
				c.feeds = append(c.feeds, &feed{
					operator: o, writer: writer, reader: reader, sent: map[string][]string{},
					topic: o.KafkaTopic("from-"+writer.language, 3), group: o.Name(reader.language),
				})
			}
			c.move(ordering)
		})
	}
}

// A company has a team for each language, whose application writes one topic and reads another.
type company struct {
	*operator
	feeds []*feed
}

func (c *company) move(ordering string) {
	for _, f := range c.feeds {
		f.startProducer(f.writer.kafkaProducer)
		f.startConsumer(f.reader.kafkaConsumer)
		f.send(3)
	}
	for _, f := range c.feeds {
		f.stopConsumer()
	}
	c.configure(ordering)
	c.crashBridge()
	bridge := c.Start(c.config, bridgeSettings...)

	var stopFlows []func()
	for _, f := range c.feeds {
		stopFlows = append(stopFlows, f.flow())
	}
	c.cutOver()
	for i, f := range c.feeds {
		stopFlows[i]()
		c.moveProducer(f)
		stopFlows[i] = f.flow()
	}
	// Only now do the subscribers start, so each has the bridge's messages and the new producer's waiting side by side.
	for _, f := range c.feeds {
		c.startSubscriber(f)
	}
	for i, f := range c.feeds {
		f.consumers[1].Eventually(f.subscriberHasBegun)
		stopFlows[i]()
		f.send(2)
		f.stopProducer()
	}

	c.run("wait")
	for _, f := range c.feeds {
		f.wantAllOnceInOrder("Kafka", f.inKafka())
		f.stopConsumer()
		f.wantAllOnceInOrder("the "+f.reader.language+" application", f.handled())
	}
	c.run("verify", "Both sides agree")
	bridge.Stop()
}

// With an instance ID, the second bridge need not wait out the first one's session.
var bridgeSettings = []string{"TOPICFERRY_HTTP_LISTEN=127.0.0.1:0", "TOPICFERRY_KAFKA_INSTANCE_ID=only"}

// configure leaves it to init to find each topic's partitioner.
func (c *company) configure(ordering string) {
	c.expect(c.spawn(append(c.Env(), "TOPICFERRY_KAFKA_STATE_TOPIC="+c.StateTopic), fmt.Sprintf(
		"init --brokers %s --project %s --region us-east1 --direction both --include %s.*", c.Brokers[0], sandbox.Project, c.Name("from-"))),
		"3 subscriptions for 3 groups")
	config, err := os.ReadFile(c.config)
	if !bytes.Contains(config, []byte("ordering: key")) {
		c.t.Fatalf("init did not order by key (%v):\n%s", err, config)
	}
	rig.Must(c.t, os.WriteFile(c.config, bytes.ReplaceAll(config, []byte("ordering: key"), []byte("ordering: "+ordering)), 0o600))
	c.run("apply --yes")
}

// crashBridge kills a bridge that has published, for every topic, records that the group has consumed and later ones,
// and has committed neither. So a subscriber gets copies of both kinds: only its cutover's offsets tell it of the first.
func (c *company) crashBridge() {
	consumed := c.feeds[0].rounds
	for _, f := range c.feeds {
		f.send(3)
		harness.Eventually(c.t, f.kafkaHasAll)
	}
	var caught sync.Map
	killed := make(chan struct{})
	defer close(killed)
	tap, _ := harness.Tap(c.t, c.pubsub, func(method string, request []byte) {
		var publish pubsubpb.PublishRequest
		if method != "Publish" || proto.Unmarshal(request, &publish) != nil {
			return
		}
		last := publish.GetMessages()[len(publish.GetMessages())-1]
		if round, _ := strconv.Atoi(strings.TrimPrefix(string(last.GetData()), "round ")); round >= consumed {
			caught.Store(last.GetAttributes()["kafka.topic"], true)
			<-killed
		}
	})
	// This one reads no subscription, because the emulator never gets back the keys of a killed process's stream.
	bridge := c.Start(c.config, append(bridgeSettings, tap, "TOPICFERRY_DEFAULTS_DIRECTION=to-pubsub")...)
	for _, f := range c.feeds {
		bridge.Eventually(func() error {
			if _, ok := caught.Load(f.topic); !ok {
				return fmt.Errorf("no unconsumed record of %s has been published", f.topic)
			}
			return nil
		})
	}
	bridge.Kill()
}

func (c *company) cutOver() {
	var cutovers []*harness.Process
	for _, f := range c.feeds {
		cutovers = append(cutovers, c.spawn(c.Env(), "cutover --yes --output json --group "+f.group))
	}
	for _, cutover := range cutovers {
		if stdout := c.expect(cutover); decode[struct{ Repeats int }](c.t, stdout).Repeats == 0 {
			c.t.Fatalf("no consumed record repeats, so the filter would have nothing to drop:\n%s", stdout)
		}
	}
}

type libraryValues struct{ Route, Consumed string }

func (c *company) moveProducer(f *feed) {
	sheet := decode[struct {
		Topics []struct{ Library libraryValues }
	}](c.t, c.run("handoff --output json --topic "+f.topic))
	f.send(2)
	f.stopProducer()
	c.run("wait --direction to-pubsub --route " + f.topic)
	f.startProducer(f.writer.producer, "FERRY_ROUTE="+sheet.Topics[0].Library.Route)
	f.send(3)
	f.producer.Eventually(f.kafkaHasAll)
}

func (c *company) startSubscriber(f *feed) {
	sheet := decode[struct {
		Subscriptions []struct {
			Name    string
			Library libraryValues
		}
	}](c.t, c.run("handoff --output json --group "+f.group))
	s := sheet.Subscriptions[0]
	f.startConsumer(f.reader.consumer, "FERRY_SUBSCRIPTION="+s.Name, "FERRY_ROUTE="+s.Library.Route, "FERRY_CONSUMED="+s.Library.Consumed)
}

func (f *feed) subscriberHasBegun() error {
	if f.consumers[1].Stdout() == "" {
		return fmt.Errorf("the subscriber of %s has handled nothing", f.group)
	}
	return nil
}

func (f *feed) kafkaHasAll() error {
	ends, err := f.Admin.ListEndOffsets(f.t.Context(), f.topic)
	missing := int64(f.rounds * teamKeys)
	for _, end := range ends[f.topic] {
		missing -= end.Offset
	}
	if err == nil && missing > 0 {
		err = fmt.Errorf("%s lacks %d records", f.topic, missing)
	}
	return err
}
