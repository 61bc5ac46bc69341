package verify

import (
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestItReadsTheLibrariesVectors(t *testing.T) {
	var vectors []struct {
		Name, Route string
		Message     struct {
			Data        []byte
			Attributes  map[string]string
			PublishTime int64 `json:"publish_time"`
		}
		Record struct {
			Key, Value []byte
			Headers    []struct {
				Name  string
				Value []byte
			}
			ID string
		}
	}
	text, err := os.ReadFile("../../../clients/testdata/read.json")
	rig.Must(t, errors.Join(err, json.Unmarshal(text, &vectors)))
	topic, checked := hop("projects/p/topics/one"), 0
	for _, v := range vectors {
		if !strings.HasPrefix(v.Name, "library: ") || strings.Contains(v.Name, "DeadLetter") { // redrive takes those off first
			continue
		}
		checked++
		c, mark := readMessage(&message{Data: v.Message.Data, Attributes: v.Message.Attributes, PublishTime: timestamppb.New(time.UnixMilli(1))}, topic)
		if v.Record.ID == "p."+topic+".42" {
			rig.Equal(t, v.Name+" was written by a library", mark.written != nil, false)
			continue
		}
		want := content{key: v.Record.Key, value: v.Record.Value, millis: 1}
		for _, h := range v.Record.Headers {
			want.headers = append(want.headers, kgo.RecordHeader{Key: h.Name, Value: h.Value})
		}
		var d digester
		if mark.written == nil || "p."+topic+"."+mark.written.name != v.Record.ID || d.digest(c) != d.digest(want) {
			t.Errorf("%s: read %+v, %+v", v.Name, c, mark.written)
		}
	}
	if checked == 0 {
		t.Error("no vector was checked")
	}
}

// fromLibrary is a record with the binary key 0xff.
func fromLibrary(orderingKey string) *message {
	return &message{OrderingKey: orderingKey, Data: []byte("secret"), Attributes: map[string]string{
		"ferry_record": "1." + hop(ordersTopic) + ".AAAAAAAAAAAAAAAA.0", "ferry_x0": "CgH_",
	}}
}

func TestALibrarysMessageContinuesItsKey(t *testing.T) {
	t.Parallel()
	for lane, split := range map[string]int64{"orders/0/3": 0, "orders/0/4": 1} {
		t.Run(lane, func(t *testing.T) {
			r := newFixture(t, with(bothWays, "ordering: lanes"))
			copied := r.encode(false, r.produce(records("\xff")...)...)[0]
			copied.OrderingKey = "orders/0/3"
			r.publish(copied)
			r.produce(r.decode(r.publish(fromLibrary(lane))...)...)
			want := Same
			if split > 0 {
				want = Unknown
			}
			r.expect(Options{Timeout: ample}, want, Counts{Records: 2, Matched: 2, SplitKeys: split})
		})
	}
}

func TestAPublishersRetryIsOneRecord(t *testing.T) {
	r := newFixture(t, toKafka)
	first := r.publish(fromLibrary("k"))
	r.produce(r.decode(append(first, r.publish(fromLibrary("k"))...)...)...)
	r.expect(Options{Timeout: ample}, Same, Counts{Records: 1, Matched: 1})
}
