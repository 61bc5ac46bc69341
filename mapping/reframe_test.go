package mapping_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/mapping"
)

func framedRecord() *kgo.Record {
	return &kgo.Record{
		Key: []byte("k"), Value: []byte("\x00\x00\x00\x00\x07body"), Timestamp: time.UnixMilli(5),
		Headers: []kgo.RecordHeader{{Key: "z", Value: []byte("1")}, {Key: "ferry_schema", Value: []byte("an application's")}},
	}
}

func TestAnUnframedValueIsFramedAgainUnderAnIntactMarker(t *testing.T) {
	original := framedRecord()
	m := publishUnframed(t, encoder("a", "one", mapping.OrderByKey), original, []byte("body"), []byte("7"))
	if string(m.Data) != "body" || m.Attributes["ferry_schema"] != "7" {
		t.Fatalf("published %v", m)
	}
	r := receive(t, decoder("one", "b"), m)
	err := mapping.Reframe(r, func(r *kgo.Record, framing []byte) error {
		if string(framing) != "7" || len(r.Headers) != 2 {
			t.Errorf("got framing %q and headers %q", framing, r.Headers)
		}
		r.Value = append([]byte("\x00\x00\x00\x00\x07"), r.Value...)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	requireSame(t, original, r, 2)

	back := encoder("b", "one", mapping.OrderByKey)
	if _, _, err := back.Append(nil, r); !back.IsEcho(r) || !errors.Is(err, mapping.ErrEcho) {
		t.Errorf("the framed record would go back where it came from: %v", err)
	}
	if onward := encoder("b", "two", mapping.OrderByKey); onward.IsEcho(r) || publish(t, onward, r).Attributes["ferry_id"] != m.Attributes["ferry_id"] {
		t.Error("the framed record does not travel on under its identity")
	}
	r.Value[5]++
	if back.IsEcho(r) || back.IsEcho(original) {
		t.Error("a changed or unmarked record is taken for an echo")
	}
}

func TestAFailedReframeChangesNothing(t *testing.T) {
	r := receive(t, decoder("one", "b"), publishUnframed(t, encoder("a", "one", mapping.OrderByKey), framedRecord(), []byte("body"), []byte("7")))
	before, unknown := *r, errors.New("unknown schema")
	before.Headers = slices.Clone(r.Headers)
	err := mapping.Reframe(r, func(r *kgo.Record, _ []byte) error {
		r.Value, r.Headers[0].Key = nil, "changed"
		return unknown
	})
	if !errors.Is(err, unknown) {
		t.Errorf("got %v", err)
	}
	requireSame(t, &before, r, 0)
	if mapping.Reframe(framedRecord(), func(*kgo.Record, []byte) error { return nil }) == nil {
		t.Error("a record without a marker was given one")
	}
}
