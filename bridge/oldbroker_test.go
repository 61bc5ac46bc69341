package bridge_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/topicferry/topicferry/bridge"
	"github.com/topicferry/topicferry/internal/kafka/topology"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestRunRefusesAnOldBroker(t *testing.T) {
	r := newScene(t, pubsubd.Options{}, kfake.MaxVersions(kversion.V2_3_0()))
	r.pair("orders", 1)
	b := r.newBridge(r.parse("", toPubSub("orders", "")), bridge.Options{})
	ctx, cancel := context.WithTimeout(t.Context(), rig.Timeout)
	defer cancel()
	err := b.Run(ctx)
	if _, ok := errors.AsType[*topology.TooOldError](err); !ok || ctx.Err() != nil || !strings.Contains(err.Error(), r.KafkaBrokers()[0]) {
		t.Errorf("Run returned %v", err)
	}
}
