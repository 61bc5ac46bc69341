//go:build runbook

package runbook

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/e2e/internal/harness"
	"github.com/topicferry/topicferry/e2e/internal/ledger"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// behind is how many records an application leaves waiting, so that a handover has unconsumed ones to get right.
const behind = 4 * rounds * ledger.KeysAtOnce

// An application reads the topic as one group, on either side. It repeats nothing of its own accord.
type application struct {
	*migration
	group string
	// seen holds all that was written to either side, and what the application got from either.
	seen *ledger.Ledger
	// stop ends the consumer or subscriber that was started last.
	stop func()
	// counted is how many of the ledger's duplicates an earlier handover has answered for.
	counted int
}

// consumeKafka joins the group, and leaves so many records waiting. Unless that is 0, it stops inside a publish request.
func (a *application) consumeKafka(waiting int) {
	client := a.KafkaClient(kgo.ConsumerGroup(a.group), kgo.ConsumeTopics(a.topic), kgo.DisableAutoCommit())
	consume := func(ctx context.Context, most int) []*kgo.Record {
		records := client.PollRecords(ctx, most).Records()
		for _, record := range records {
			a.seen.Arrive(string(record.Key), record.Value, a.group)
		}
		if len(records) > 0 {
			if err := client.CommitRecords(a.t.Context(), records...); err != nil && a.t.Context().Err() == nil {
				a.t.Errorf("%s cannot commit: %v", a.group, err)
			}
		}
		return records
	}
	stopPolling := background(a.t, func(stopping context.Context) {
		for retry.Sleep(stopping, 20*time.Millisecond) {
			if surplus := a.seen.Outstanding() - waiting; surplus > 0 {
				consume(stopping, surplus)
			}
		}
	})
	a.stop = func() {
		stopPolling()
		ctx, cancel := context.WithTimeout(a.t.Context(), harness.Timeout)
		defer cancel()
		for inside := waiting == 0; !inside; {
			records := consume(ctx, 1)
			if ctx.Err() != nil {
				a.t.Fatalf("%s has found no publish request to stop in", a.group)
			}
			inside = len(records) > 0 && a.requests.goesOnAfter(records[0])
		}
		client.Close()
	}
}

// consumePubSub starts Google's Python client on the group's subscription. It stops with its keys at different places.
func (a *application) consumePubSub() {
	script := filepath.Join(harness.Root(), "e2e", "testdata", "subscriber", "subscriber.py")
	cmd := exec.CommandContext(a.t.Context(), a.python, script, sandbox.SubscriptionName(a.topic+"-"+a.group))
	var log bytes.Buffer
	cmd.Env, cmd.Stderr = append(cmd.Environ(), a.Env()...), &log
	acks, err := cmd.StdinPipe()
	rig.Must(a.t, err)
	messages, err := cmd.StdoutPipe()
	rig.Must(a.t, err)
	rig.Must(a.t, cmd.Start())
	a.stop = background(a.t, func(stopping context.Context) {
		readErr := a.handleMessages(stopping, json.NewDecoder(messages), acks)
		acks.Close()
		if err := cmd.Wait(); (err != nil || readErr != nil) && a.t.Context().Err() == nil {
			a.t.Errorf("the subscriber of %s failed: %v, %v\n%s", a.group, readErr, err, &log)
		}
	})
}

func (a *application) handleMessages(stopping context.Context, messages *json.Decoder, acks io.Writer) error {
	// Once it is stopping, it lets a backlog build up, and handles a part of that.
	const lastOnes = behind/3 + 1
	handled := map[string]bool{}
	for left := lastOnes; ; {
		var message struct {
			ID, Key string
			Data    []byte
		}
		if err := messages.Decode(&message); err != nil || left == 0 {
			return err
		}
		if stopping.Err() != nil {
			if left == lastOnes {
				rig.Within(harness.Timeout, func() bool { return a.seen.Outstanding() >= behind || a.t.Context().Err() != nil })
			}
			left--
		}
		if !handled[message.ID] { // Pub/Sub may redeliver to a subscriber at any time, which is no handover's doing.
			handled[message.ID] = true
			a.seen.Arrive(message.Key, message.Data, a.group)
		}
		if _, err := fmt.Fprintln(acks); err != nil {
			return err
		}
	}
}

// background runs work until stop or the end of the test.
func background(t *testing.T, work func(stopping context.Context)) (stop func()) {
	stopping, cancel := context.WithCancel(t.Context())
	var working sync.WaitGroup
	working.Go(func() { work(stopping) })
	t.Cleanup(working.Wait)
	return func() {
		cancel()
		working.Wait()
	}
}

// awaitProgress waits until the application has got more records than had been written at the time of the call.
func (a *application) awaitProgress() {
	a.t.Helper()
	sent := a.seen.Report().Sent
	harness.Eventually(a.t, func() error {
		if report := a.seen.Report(); report.Arrived <= sent {
			return fmt.Errorf("%s has got %d records, want more than %d", a.group, report.Arrived, sent)
		}
		return nil
	})
}

// wantRepeats requires that no more records have repeated since the last call than a command has stated.
func (a *application) wantRepeats(command string, stated int) {
	a.t.Helper()
	repeats := a.seen.Report().Duplicates - a.counted
	a.counted += repeats
	a.t.Logf("%s of %s: %d repeats, %d stated", command, a.group, repeats, stated)
	if repeats > stated {
		a.t.Errorf("%s got %d records again, but its %s stated at most %d", a.group, repeats, command, stated)
	}
}
