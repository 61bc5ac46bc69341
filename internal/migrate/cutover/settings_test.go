package cutover

import (
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// unreachedRegistry shows that a cutover needs none.
const unreachedRegistry = "schema_registry: {url: 'http://127.0.0.1:1'}"

func TestEveryKindOfRouteIsCutOverExactly(t *testing.T) {
	t.Parallel()
	withTombstones := func(t *testing.T, s setup) *world {
		s.top = unreachedRegistry
		w := newWorld(t, s)
		w.history(2)
		w.write(&kgo.Record{Topic: "orders", Key: []byte("gone")})
		w.history(1)
		w.consume(20, 30, 25)
		return w
	}
	together(t, map[string]func(*testing.T){
		"without the connector's attributes": func(t *testing.T) {
			standard(t, setup{pubsubSide: "omit_metadata: true, omit_headers: true", route: "ordering: partition-number"}).expectExact(SeekToTime)
		},
		"dropped tombstones are not missing": func(t *testing.T) {
			w := withTombstones(t, setup{route: "schema: {encoding: json, tombstones: drop}", schema: `"long"`})
			if done := w.expectExact(SeekToTime); done.Dropped != 1 || done.Unconsumed != 16 {
				t.Errorf("%+v", done)
			}
		},
		"under another policy they are": func(t *testing.T) {
			withTombstones(t, setup{route: "schema: {encoding: json}", schema: `"long"`}).expectRefusal(Options{}, "offset 20 of orders/0")
		},
		"a topic without a schema drops none": func(t *testing.T) {
			if done := withTombstones(t, setup{route: "schema: {encoding: json, tombstones: drop}"}).expectExact(SeekToTime); done.Dropped != 0 {
				t.Errorf("%+v", done)
			}
		},
		"event times from long ago": func(t *testing.T) {
			w := newWorld(t, setup{both: true, kafkaSide: "timestamp_attribute: at"})
			w.produce(1, 1, 0)
			w.bridge()
			rig.Must(w.t, w.PubSub.Publish(topicName, &pubsubpb.PubsubMessage{Data: w.nextValue(), Attributes: map[string]string{"at": "1000"}}))
			w.receive(0)
			// They push the record out of the offsets that are read in any case.
			filler := make([]*kgo.Record, lookBack)
			for i := range filler {
				filler[i] = &kgo.Record{Topic: "orders", Timestamp: time.UnixMilli(2000)}
			}
			w.write(filler...)
			w.published[0] = len(w.log[0])
			w.bridge()
			w.consume(len(w.log[0]), 0, 0)
			w.cutOver(Options{})
			w.expectDelivery(0)
		},
		"a message that a push has yet to bring to Kafka": func(t *testing.T) {
			w := newWorld(t, setup{both: true, pubsubSide: "delivery: push",
				top: `push: {listen: "127.0.0.1:0", url: "https://ferry.example.com", service_account: push@sandbox.iam.gserviceaccount.com}`})
			_, err := w.Subscriptions.UpdateSubscription(t.Context(), &pubsubpb.UpdateSubscriptionRequest{
				Subscription: &pubsubpb.Subscription{Name: ferry, PushConfig: &pubsubpb.PushConfig{PushEndpoint: w.cfg.Push.Endpoint(ferry)}},
				UpdateMask:   &fieldmaskpb.FieldMask{Paths: []string{"push_config"}},
			})
			rig.Must(w.t, err)
			w.publish()
			w.wait(time.Hour)
			w.history(2)
			w.consume(20, 20, 19)
			w.expectExact(SeekToTime)
		},
	})
}
