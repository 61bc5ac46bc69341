package state

import (
	"bytes"
	"encoding/json"
	"os"
	"reflect"
	"testing"
	"time"
)

// The file holds entries as they lie in users' state topics, so it must never change.
func TestHandoversKeepTheirFormat(t *testing.T) {
	golden, err := os.ReadFile("testdata/handover-v1.txt")
	if err != nil {
		t.Fatal(err)
	}
	lines := bytes.Split(bytes.TrimSpace(golden), []byte("\n"))
	for i, phase := range []Phase{OnKafka, CuttingOver, OnPubSub, RollingBack} {
		want := Handover{Group: "billing", Phase: phase, Time: time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)}
		if phase != OnKafka {
			want.Run, want.Snapshot, want.Repeats = "5KQ2", "projects/p/snapshots/s", 2
			want.Topics = []HandoverTopic{{Name: "orders", ID: "AQIDBAUGBwgJCgsMDQ4PEA", Offsets: []int64{7, 0}}}
		}
		want.Positioned = phase == CuttingOver
		if phase == RollingBack {
			want.Rollback = &RollbackProgress{}
		}
		key, value, _ := bytes.Cut(lines[i], []byte(" "))
		store := &Store{kinds: []Kind{Handovers.Kind}, entries: map[string][]byte{}}
		store.remember(string(key), value)
		if got, found, err := Handovers.Get(store, "projects/p/subscriptions/orders-billing"); !reflect.DeepEqual(got, want) || !found || err != nil {
			t.Errorf("read %+v, %v, %v; want %+v", got, found, err, want)
		}
		if written, err := json.Marshal(versioned[Handover]{Version: version, Entry: want}); err != nil || !bytes.Equal(written, value) {
			t.Errorf("wrote %s, %v; want %s", written, err, value)
		}
	}
}

// This file must never change either.
func TestWhatWasConsumedKeepsItsFormat(t *testing.T) {
	golden, err := os.ReadFile("testdata/handover-v1-consumed.txt")
	if err != nil {
		t.Fatal(err)
	}
	want := Handover{Group: "billing", Phase: OnPubSub, Time: time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC), Repeats: 3}
	want.Consumed = &Consumed{Below: map[string]int64{"k.XfuruO7f.0": 7}, IDs: []string{"p.3q2-7wAB.41"}, Uncovered: 1}
	key, value, _ := bytes.Cut(bytes.TrimSpace(golden), []byte(" "))
	store := &Store{kinds: []Kind{Handovers.Kind}, entries: map[string][]byte{}}
	store.remember(string(key), value)
	if got, _, err := Handovers.Get(store, "projects/p/subscriptions/orders-billing"); !reflect.DeepEqual(got, want) || err != nil {
		t.Errorf("read %+v, %v; want %+v", got, err, want)
	}
	if written, err := json.Marshal(versioned[Handover]{Version: version, Entry: want}); err != nil || !bytes.Equal(written, value) {
		t.Errorf("wrote %s, %v; want %s", written, err, value)
	}
}
