package bridge_test

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/topicferry/topicferry/bridge"
	"github.com/topicferry/topicferry/internal/kafka/topology"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
)

func TestRunRefusesAnOldBroker(t *testing.T) {
	r := newRig(t, pubsubd.Options{}, kfake.MaxVersions(kversion.V2_3_0()))
	r.pair("orders", 1)
	environment.Lock()
	must(t, os.Setenv("PUBSUB_EMULATOR_HOST", r.pubsubAddr))
	b, err := bridge.New(t.Context(), r.parse("", toPubSub("orders", "")), bridge.Options{})
	environment.Unlock()
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	err = b.Run(ctx)
	if _, ok := errors.AsType[*topology.TooOldError](err); !ok || ctx.Err() != nil || !strings.Contains(err.Error(), r.KafkaBrokers()[0]) {
		t.Errorf("Run returned %v", err)
	}
}
