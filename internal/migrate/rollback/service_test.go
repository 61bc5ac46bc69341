package rollback

import (
	"fmt"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/internal/store/state"
)

func TestASubscriptionThatWasMadeAgainIsNotTakenForAcked(t *testing.T) {
	t.Parallel()
	w := halfway(t, oneWay)
	entries, err := w.client.Read(t.Context(), w.targets)
	rig.Must(w.t, err)
	entry := entries[subscription]
	entry.Label = "first"
	rig.Must(w.t, w.client.Write(t.Context(), map[string]state.Handover{subscription: entry}))
	_, err = w.client.Label(t.Context(), w.targets[0], entry.Label)
	rig.Must(w.t, err)
	planned, err := NewPlan(t.Context(), w.open(), quick(Options{}))
	rig.Must(w.t, err)
	wantOverlap(t, planned, 3, 3)

	_, err = w.Subscriptions.DeleteSubscription(t.Context(), &pubsubpb.DeleteSubscriptionRequest{Subscription: subscription})
	rig.Must(w.t, err)
	rig.Must(w.t, w.PubSub.CreateSubscription(w.targets[0].Configured))
	w.wantDoubt(t, Options{}, "made again", "topicferry-cutover=first")
}

// The sandbox's seek lands all at once, which Google does not promise.
func TestTheOldestMessageDoesNotProveThatASeekHasSettled(t *testing.T) {
	t.Parallel()
	w := halfway(t, oneWay)
	w.wantDoubt(t, Options{Timeout: 500 * time.Millisecond, Timing: pubsub.Timing{SeekDelay: time.Hour}}, "not read to the end")
}

func TestItWarnsOfAckedMessagesThatAreNotYetInKafka(t *testing.T) {
	t.Parallel()
	w := newWorld(t, route(config.Both, "", ""))
	w.cutOver(state.OnPubSub)
	w.bear("key")
	w.ackAllBut()
	w.PubSub.AdvanceClock(time.Minute)
	wantText(t, fmt.Sprint(w.rollBack(Options{}).Subscriptions[0].Warnings), "on top of the overlap")
}
