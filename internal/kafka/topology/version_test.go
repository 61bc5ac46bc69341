package topology_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/topicferry/topicferry/internal/kafka/topology"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestAnOldBrokerIsNamed(t *testing.T) {
	t.Parallel()
	for release, versions := range map[string]*kversion.Versions{"2.3": kversion.V2_3_0(), "1.1": kversion.V1_1_0()} {
		t.Run(release, func(t *testing.T) {
			r := newFixture(t, kfake.MaxVersions(versions))
			first := r.watch(time.Hour)
			for _, err := range []error{first.err, topology.CheckVersions(t.Context(), r.client)} {
				old, ok := errors.AsType[*topology.TooOldError](err)
				if !ok || !slices.Contains(r.ListenAddrs(), old.Address) || !strings.Contains(old.Version, release) || !strings.Contains(err.Error(), "2.4 or later") {
					t.Errorf("the error is %v", err)
				}
			}
			if len(first.Topics) > 0 {
				t.Errorf("its answer was used: %+v", first.View)
			}
		})
	}
}

func TestSupportedBrokersPass(t *testing.T) {
	t.Parallel()
	other := kversion.V3_0_0()
	other.SetMaxKeyVersion(int16(kmsg.Metadata), 7)
	for name, versions := range map[string]*kversion.Versions{"2.4": kversion.V2_4_0(), "the latest": kversion.Stable(), "a service with an early Metadata": other} {
		t.Run(name, func(t *testing.T) {
			r := newFixture(t, kfake.MaxVersions(versions))
			rig.Must(t, topology.CheckVersions(t.Context(), r.client))
			if first := r.watch(time.Hour); !asAtFirst(first.View) {
				t.Errorf("the view is %+v: %v", first.View, first.err)
			}
		})
	}
}
