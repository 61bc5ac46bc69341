//go:build runbook

package runbook

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/topicferry/topicferry/e2e/internal/harness"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// teamKeys is few enough for the emulator, and enough for init to tell the partitioners apart.
const teamKeys = 32

// A feed is one topic, which one team's application writes and another's reads. Its records are the examples' lines.
type feed struct {
	*operator
	topic, group   string
	writer, reader examples

	// sent has the lines of each key, in order.
	sent   map[string][]string
	rounds int

	producer *harness.Process
	input    *os.File
	// consumers are the reader's processes, on Kafka and then on Pub/Sub.
	consumers []*harness.Process
}

func (f *feed) start(command []string, stdin io.Reader, variables ...string) *harness.Process {
	env := slices.Concat(f.Env(), variables, []string{"KAFKA_BROKERS=" + f.Brokers[0], "KAFKA_TOPIC=" + f.topic, "KAFKA_GROUP=" + f.group})
	return harness.Binary(command[0]).Feed(f.t, stdin, env, command[1:]...)
}

func (f *feed) startProducer(command []string, variables ...string) {
	stdin, input, err := os.Pipe()
	rig.Must(f.t, err)
	defer stdin.Close()
	f.producer, f.input = f.start(command, stdin, variables...), input
}

// stopProducer returns once the producer has had every record confirmed.
func (f *feed) stopProducer() {
	f.t.Helper()
	rig.Must(f.t, f.input.Close())
	f.expect(f.producer)
}

func (f *feed) startConsumer(command []string, variables ...string) {
	f.consumers = append(f.consumers, f.start(command, nil, variables...))
}

// stopConsumer waits until the reader has handled as many records as were sent, and then ends it as Kubernetes would.
func (f *feed) stopConsumer() {
	f.t.Helper()
	consumer := f.consumers[len(f.consumers)-1]
	consumer.Eventually(func() error {
		handled := f.handled()
		for key, lines := range f.sent {
			if len(handled[key]) < len(lines) {
				return fmt.Errorf("%s has handled %q, of %q", f.group, handled[key], lines)
			}
		}
		return nil
	})
	consumer.Stop()
}

// send writes a record of each key, so many times. Some keys are binary, and some records tombstones.
func (f *feed) send(rounds int) {
	var text bytes.Buffer
	for range rounds {
		for k := range teamKeys {
			key := fmt.Sprint([]string{"order-", "é-", "\xff\x00"}[k%3], k)
			line := fmt.Sprintf("%s\tround %d", key, f.rounds)
			if (f.rounds+k)%7 == 0 {
				line = key
			}
			f.sent[key] = append(f.sent[key], line)
			text.WriteString(line + "\n")
		}
		f.rounds++
	}
	if _, err := text.WriteTo(f.input); err != nil {
		f.t.Errorf("the producer of %s takes no more: %v", f.topic, err)
	}
}

// flow sends a round a second until stop.
func (f *feed) flow() (stop func()) {
	return background(f.t, func(stopping context.Context) {
		for retry.Sleep(stopping, time.Second) {
			f.send(1)
		}
	})
}

func (f *feed) handled() map[string][]string {
	byKey := map[string][]string{}
	for _, consumer := range f.consumers {
		for line := range strings.Lines(consumer.Stdout()) {
			line = strings.TrimSuffix(line, "\n")
			key, _, _ := strings.Cut(line, "\t")
			byKey[key] = append(byKey[key], line)
		}
	}
	return byKey
}

// inKafka also requires that each key has kept its partition, and each record the producer's headers.
func (f *feed) inKafka() map[string][]string {
	byKey, partitions := map[string][]string{}, map[string]int32{}
	for _, record := range f.KafkaRecords(f.topic) {
		key, line := string(record.Key), string(record.Key)
		if record.Value != nil {
			line += "\t" + string(record.Value)
		}
		headers := record.Headers
		if harness.Header(record, "ferry_via") != "" {
			headers = headers[:len(headers)-2]
		}
		first, known := partitions[key]
		if text := fmt.Sprintf("%s", headers); text != "[{source shop} {format text}]" || known && first != record.Partition {
			f.t.Fatalf("%s has %q with the headers %s in partition %d, and its key before in %d", f.topic, line, text, record.Partition, first)
		}
		byKey[key], partitions[key] = append(byKey[key], line), record.Partition
	}
	return byKey
}

// wantAllOnceInOrder compares lines, by key, with those that were sent.
func (f *feed) wantAllOnceInOrder(who string, got map[string][]string) {
	f.t.Helper()
	rig.Equal(f.t, "the keys of "+who, len(got), teamKeys)
	for key, want := range f.sent {
		if !slices.Equal(got[key], want) {
			f.t.Errorf("%s, on %s:\n got %q\nwant %q", who, f.topic, got[key], want)
			return
		}
	}
}
