package ferry

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"cloud.google.com/go/pubsub/v2"
)

type messageVector struct {
	Data        []byte
	Attributes  map[string]string
	OrderingKey string `json:"ordering_key"`
	MessageID   string `json:"message_id"`
	PublishTime int64  `json:"publish_time"`
}

func load[T any](t *testing.T, name string) (vectors T) {
	t.Helper()
	text, err := os.ReadFile("../../testdata/" + name)
	if err = errors.Join(err, json.Unmarshal(text, &vectors)); err != nil || reflect.ValueOf(vectors).IsZero() {
		t.Fatalf("no vectors in %s: %v", name, err)
	}
	return vectors
}

func mustParse(t *testing.T, text string) *Route {
	t.Helper()
	route, err := ParseRoute(text)
	if err != nil {
		t.Fatal(err)
	}
	return route
}

func TestReadVectors(t *testing.T) {
	for _, v := range load[[]struct {
		Name, Route string
		Message     messageVector
		Record      struct {
			Record
			Timestamp int64
			SchemaID  string `json:"schema_id"`
		}
	}](t, "read.json") {
		m, want := v.Message, v.Record.Record
		got := mustParse(t, v.Route).Record(&pubsub.Message{
			Data: m.Data, Attributes: m.Attributes, OrderingKey: m.OrderingKey, ID: m.MessageID, PublishTime: time.UnixMilli(m.PublishTime),
		})
		got.Headers = append([]Header{}, got.Headers...)
		want.Timestamp, want.SchemaID, want.messageID, want.orderingKey = time.UnixMilli(v.Record.Timestamp), v.Record.SchemaID, m.MessageID, m.OrderingKey
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%s:\n got %#v\nwant %#v", v.Name, got, want)
		}
	}
}

func TestWriteVectors(t *testing.T) {
	nonces := map[string]bool{}
	for _, v := range load[[]struct {
		Name, Route string
		Key, Value  []byte
		Headers     []Header
		Partition   *int
		Message     *messageVector
	}](t, "write.json") {
		route := mustParse(t, v.Route)
		got, err := route.Message(v.Key, v.Value, v.Headers...)
		if v.Partition != nil {
			got, err = route.MessageIn(*v.Partition, v.Key, v.Value, v.Headers...)
		}
		if v.Message == nil && errors.Is(err, ErrTooManyHeaders) {
			continue
		} else if err != nil || v.Message == nil {
			t.Fatalf("%s: %v", v.Name, err)
		}
		nonce := recordForm.FindStringSubmatch(got.Attributes[nameRecord])[2]
		got.Attributes[nameRecord] = strings.Replace(got.Attributes[nameRecord], nonce, strings.Repeat("A", 16), 1)
		if want := v.Message; nonces[nonce] || !bytes.Equal(got.Data, want.Data) || !maps.Equal(got.Attributes, want.Attributes) || got.OrderingKey != want.OrderingKey {
			t.Errorf("%s, with the nonce %s:\n got %q %q\nwant %q %q", v.Name, nonce, got.OrderingKey, got.Attributes, want.OrderingKey, want.Attributes)
		}
		nonces[nonce] = true
	}
}

func TestFilterVectors(t *testing.T) { synctest.Test(t, filterVectors) }

func filterVectors(t *testing.T) {
	for _, v := range load[[]struct {
		Name, Consumed string
		Steps          []string
	}](t, "filter.json") {
		store := NewMemoryStore(100)
		filter, err := NewFilter(v.Consumed, store)
		if err != nil {
			t.Fatal(err)
		}
		for i, step := range v.Steps {
			words := strings.Fields(step)
			record, want := Record{ID: words[0], messageID: words[1], orderingKey: strings.Trim(words[2], "-")}, words[3]
			if want == "elsewhere" {
				store.ids.set(record.ID, true)
			} else if got := outcome(t.Context(), filter, record, failingCalls[want]); got != want {
				t.Errorf("%s: step %d, %s, is %s", v.Name, i, step, got)
			}
		}
	}
}

var errHandler = errors.New("the handler has failed")

// failingCalls has how many calls of the handler fail, by outcome.
var failingCalls = map[string]int{"retried": 3, "failed": 100}

func outcome(ctx context.Context, filter *Filter, record Record, failing int) string {
	calls := 0
	handled, err := filter.Once(ctx, record, func(context.Context, Record) error {
		calls++
		if calls <= failing {
			return errHandler
		}
		return nil
	})
	switch {
	case calls == 1 && handled && err == nil:
		return "handled"
	case calls == 4 && handled && err == nil:
		return "retried"
	case calls == 4 && !handled && errors.Is(err, errHandler):
		return "failed"
	case calls == 0 && !handled && err == nil:
		return "dropped"
	case calls == 0 && !handled && errors.Is(err, ErrOutOfTurn):
		return "refused"
	}
	return "unexpected"
}

func TestInvalidValuesAreRefusedWithTheCure(t *testing.T) {
	invalid := load[struct{ Routes, Consumed []string }](t, "invalid.json")
	for _, text := range invalid.Routes {
		if _, err := ParseRoute(text); err == nil || !strings.Contains(err.Error(), "topicferry handoff") {
			t.Errorf("route %q: %v", text, err)
		}
	}
	for _, text := range invalid.Consumed {
		if _, err := NewFilter(text, nil); err == nil || !strings.Contains(err.Error(), "topicferry handoff") {
			t.Errorf("consumed %q: %v", text, err)
		}
	}
}
