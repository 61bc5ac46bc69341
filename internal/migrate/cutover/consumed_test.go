package cutover

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/topicferry/topicferry/internal/migrate/handover"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/internal/store/note"
	"github.com/topicferry/topicferry/internal/store/state"
	"github.com/topicferry/topicferry/mapping"
)

// dropper reads the text as a client library does.
func dropper(stored *state.Consumed) func(id string) bool {
	words := strings.Fields(mapping.Consumed{Below: stored.Below, IDs: stored.IDs}.String())[1:]
	below := map[string]int64{}
	for _, word := range words {
		if partition, end, found := strings.Cut(word, "="); found {
			below[partition], _ = strconv.ParseInt(end, 10, 64)
		}
	}
	return func(id string) bool {
		dot := strings.LastIndexByte(id, '.')
		offset, err := strconv.ParseInt(id[dot+1:], 10, 64)
		return err == nil && offset < below[id[:dot]] || slices.Contains(words, id)
	}
}

// expectFiltered wants what a cutover has stored to drop no needed message, and all the others but those that it states.
func (w *world) expectFiltered(messages []*pubsubpb.PubsubMessage, needed map[string]bool) {
	w.t.Helper()
	entry := w.entry()
	if entry.Phase != state.OnPubSub {
		return
	}
	drops, identifier, passed := dropper(entry.Consumed), handover.NewIdentifier(w.target.Links[0]), int64(0)
	_, consumed := w.copies()
	for _, message := range messages {
		switch dropped := drops(identifier.Message(message)); {
		case dropped && needed[string(message.GetData())]:
			w.t.Fatalf("record %s is unconsumed, and %+v drops it", message.GetData(), entry.Consumed)
		case !dropped && (!needed[string(message.GetData())] || consumed[string(message.GetData())]):
			passed++
		}
	}
	if passed > entry.Consumed.Uncovered || entry.Consumed.Uncovered > entry.Repeats {
		w.t.Fatalf("%d of %d repeats pass %+v", passed, entry.Repeats, entry.Consumed)
	}
}

// publishTogether is publish for several messages in one request.
func (w *world) publishTogether(count int) {
	var request []*pubsubpb.PubsubMessage
	for range count {
		value := w.nextValue()
		request, w.inTransit = append(request, &pubsubpb.PubsubMessage{Data: value, OrderingKey: "moved"}), append(w.inTransit, string(value))
	}
	w.request(request...)
}

// withRepeatsOfBothKinds has 3 repeats that were born in Kafka, and 4 that were born in Pub/Sub.
func withRepeatsOfBothKinds(t *testing.T) *world {
	w := newWorld(t, setup{both: true, batched: true})
	w.produce(0, 5, 1)
	w.bridge()
	w.publishTogether(6)
	w.receive(1)
	w.bridge()
	w.consume(3, 4)
	return w
}

func TestASubscriberCanDropTheRepeats(t *testing.T) {
	t.Parallel()
	together(t, map[string]func(*testing.T){
		"of both kinds": func(t *testing.T) {
			w := withRepeatsOfBothKinds(t)
			done, consumed := w.cutOver(Options{}), w.entry().Consumed
			if done.Repeats != 7 || w.expectDelivery(7) != 7 || len(consumed.IDs) != 4 || consumed.Uncovered != 0 {
				t.Errorf("%d repeats, and %+v", done.Repeats, consumed)
			}
		},
		"up to the limit, and the rest are stated": func(t *testing.T) {
			w := newWorld(t, setup{both: true})
			w.publish() // It stays unconsumed, so all the later messages of its key repeat.
			w.receive(0)
			for range 3 {
				w.publishTogether(700)
			}
			w.receive(1)
			w.bridge()
			w.consume(0, 2100)
			done, consumed := w.cutOver(Options{}), w.entry().Consumed
			if w.expectDelivery(done.Repeats) != 2100 || len(consumed.IDs) != maxNamed || consumed.Uncovered != 100 {
				t.Errorf("%d repeats, %d IDs, %d uncovered", done.Repeats, len(consumed.IDs), consumed.Uncovered)
			}
		},
		"and a later cutover keeps nothing of an earlier one's": func(t *testing.T) {
			w := withRepeatsOfBothKinds(t)
			w.cutOver(Options{})
			w.rollBack(0, 0)
			w.cutOver(Options{})
			if consumed := w.entry().Consumed; len(consumed.IDs)+len(consumed.Below) > 0 {
				t.Errorf("%+v", consumed)
			}
			w.expectDelivery(0)
		},
		"but nothing that Kafka deleted before a group without offsets read it": func(t *testing.T) {
			w := newWorld(t, setup{batched: true})
			w.produce(0, 10, 1)
			w.bridge()
			var deleted kadm.Offsets
			deleted.AddOffset("orders", 0, 4, -1)
			_, err := w.Admin.DeleteRecords(t.Context(), deleted)
			rig.Must(t, err)
			w.offsets[0] = 4
			done, consumed := w.cutOver(Options{}), w.entry().Consumed
			// They share a publish request with the rest, so they come all the same.
			if w.expectDelivery(done.Repeats) != 4 || len(consumed.Below) > 0 || consumed.Uncovered != 4 {
				t.Errorf("%d repeats, and %+v", done.Repeats, consumed)
			}
		},
		"by the generation that has each offset now": func(t *testing.T) {
			w := newWorld(t, setup{})
			w.produce(0, 10, 1)
			w.bridge()
			link := w.target.Links[0]
			cutBack := note.Note{TopicID: state.TopicID(link.TopicID)}.WithGeneration(4).WithGeneration(10)
			w.commit(link.Group, 0, 10, cutBack.Metadata())
			w.consume(10)
			w.cutOver(Options{})
			targets, err := w.client.Resolve(t.Context(), "billing", nil)
			rig.Must(t, err)
			consumed := w.entry().Consumed
			drops, before, now := dropper(consumed), mapping.NewEncoder(link.Encoding()), mapping.NewEncoder(targets[0].Links[0].Encoding())
			for offset := range int64(12) {
				// The log has lost the first generation's records from offset 4 on.
				if drops(string(before.AppendID(nil, 0, offset))) != (offset < 4) || drops(string(now.AppendID(nil, 0, offset))) != (offset < 10) {
					t.Errorf("offset %d is misjudged by %v", offset, consumed.Below)
				}
			}
			if ends := slices.Sorted(maps.Values(consumed.Below)); !slices.Equal(ends, []int64{4, 10}) {
				t.Errorf("%v", consumed.Below)
			}
		},
	})
}

func TestAnIDCannotAddAWordToTheText(t *testing.T) {
	for id, want := range map[string]bool{"p.AAAAAAAA.17": true, "": false, "k.AAAAAAAA.0=999": false, "p.a p.b": false, "p.\n": false} {
		rig.Equal(t, strconv.Quote(id), new(move).mayList(id), want)
	}
}
