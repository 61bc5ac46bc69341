package scratch

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/topicferry/topicferry/internal/lists"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/retry"
)

const (
	labelOwner   = "topicferry-scratch"
	labelStarted = "started"
	labelAlive   = "alive"
	labelMachine = "machine"
	labelProcess = "process"

	// heartbeat outlasts the read of a small topic, which then costs no call for it.
	heartbeat = 3 * time.Minute
	// abandonedAfter allows for failed heartbeats, and for clocks that differ.
	abandonedAfter = 15 * time.Minute
)

func ownerLabels(owner string, now time.Time) map[string]string {
	return map[string]string{
		labelOwner: owner, labelStarted: unixLabel(now), labelAlive: unixLabel(now),
		labelMachine: machine(), labelProcess: strconv.Itoa(os.Getpid()),
	}
}

func unixLabel(t time.Time) string { return strconv.FormatInt(t.Unix(), 10) }

// machine names the space in which our process ID means something. Containers can share a host name.
var machine = sync.OnceValue(func() string {
	host, _ := os.Hostname()
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // only Linux has these two
	namespace, _ := os.Readlink("/proc/self/ns/pid")
	sum := sha256.Sum256([]byte(host + "\n" + string(boot) + namespace))
	return hex.EncodeToString(sum[:8])
})

// startBeating tells sweeps on other machines that the subscription is in use.
func (s *Subscription) startBeating(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	var beating sync.WaitGroup
	s.stopBeating = func() { cancel(); beating.Wait() }
	beating.Go(func() {
		for retry.Sleep(ctx, heartbeat) {
			// If beats keep failing we may be swept, which the Reader reports.
			_ = s.beat(ctx, time.Now())
		}
	})
}

func (s *Subscription) beat(ctx context.Context, now time.Time) error {
	labels := maps.Clone(s.labels)
	labels[labelAlive] = unixLabel(now)
	_, err := s.client.UpdateSubscription(ctx, &pubsubpb.UpdateSubscriptionRequest{
		Subscription: &pubsubpb.Subscription{Name: s.Name, Labels: labels},
		UpdateMask:   &fieldmaskpb.FieldMask{Paths: []string{"labels"}},
	})
	return err
}

// Sweep deletes the project's scratch subscriptions and snapshots whose run has ended, and returns
// their names. It knows that at once of a run on this machine, and of any other after 15 minutes.
func Sweep(ctx context.Context, conn grpc.ClientConnInterface, project string) (deleted []string, err error) {
	return sweep(ctx, pubsubpb.NewSubscriberClient(retry.Conn(conn)), project)
}

func sweep(ctx context.Context, client pubsubpb.SubscriberClient, project string) (deleted []string, err error) {
	subscriptions, err := pubsub.ListSubscriptions(ctx, client, project)
	if err != nil {
		return nil, fmt.Errorf("look for old scratch subscriptions: %w", err)
	}
	// Each listing is judged at once. Hundreds of deletes can take so long that every heartbeat in it would look old.
	subscriptions = lists.Filter(subscriptions, abandoned)
	snapshots, err := pubsub.ListSnapshots(ctx, client, project)
	if err != nil {
		err = fmt.Errorf("look for old scratch snapshots: %w", err)
	}
	snapshots = lists.Filter(snapshots, abandoned)
	take := func(resource labelled, remove func(context.Context, pubsubpb.SubscriberClient, string) error) {
		if ctx.Err() != nil {
			return
		}
		failure := remove(ctx, client, resource.GetName())
		err = errors.Join(err, failure)
		if failure == nil {
			deleted = append(deleted, resource.GetName())
		}
	}
	for _, subscription := range subscriptions {
		take(subscription, pubsub.DeleteSubscription)
	}
	for _, snapshot := range snapshots {
		take(snapshot, pubsub.DeleteSnapshot)
	}
	return deleted, err
}

type labelled interface {
	GetName() string
	GetLabels() map[string]string
}

// Is reports whether a subscription's full name or ID is that of a scratch subscription.
func Is(name string) bool { return strings.HasPrefix(pubsub.ShortName(name), Prefix) }

func abandoned[Resource labelled](resource Resource) bool {
	labels := resource.GetLabels()
	alive, err := strconv.ParseInt(labels[labelAlive], 10, 64)
	if !Is(resource.GetName()) || labels[labelOwner] == "" || err != nil {
		return false
	}
	if labels[labelMachine] == machine() && hasEnded(labels[labelProcess]) {
		return true
	}
	return time.Since(time.Unix(alive, 0)) > abandonedAfter
}

func hasEnded(processID string) bool {
	id, err := strconv.Atoi(processID)
	if err != nil || id <= 0 {
		return false
	}
	process, err := os.FindProcess(id)
	if err != nil {
		return false
	}
	defer func() { _ = process.Release() }()
	// Signal 0 is not delivered: it only asks whether the process exists.
	return errors.Is(process.Signal(syscall.Signal(0)), os.ErrProcessDone)
}
