package topubsub

import (
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/internal/pubsub/rawproto"
)

func TestAnOriginalComesBackAsItWasRead(t *testing.T) {
	headers := []kgo.RecordHeader{{Key: "", Value: nil}, {Key: "a", Value: []byte{}}, {Key: "a", Value: make([]byte, 300)}}
	for name, c := range map[string]struct {
		key, value []byte
		// data is how much of the value's end only the message has.
		data int
	}{
		"a tombstone":             {nil, nil, 0},
		"empty parts":             {[]byte{}, []byte{}, 0},
		"a framing and data":      {[]byte("k"), []byte("frame data"), 4},
		"a framing without data":  {[]byte("k"), []byte("frame"), 0},
		"a framing in the header": {[]byte("k"), []byte("data"), 4},
	} {
		want := &kgo.Record{Key: c.key, Value: c.value, Headers: headers, Timestamp: time.UnixMilli(5)}
		kept, data := c.value[:len(c.value)-c.data], c.value[len(c.value)-c.data:]
		o := original{packed: pack(nil, want, kept), framingOnly: true}
		e := &entry{message: slices.Clone(messageField), timestamp: 5, chunk: &chunk{originals: []original{o}}}
		if len(data) > 0 {
			e.message = rawproto.AppendBytes(e.message, messageData, data)
		}
		for range 2 { // A letter may have to be made again.
			if got := e.original().record(e); !reflect.DeepEqual(got, want) || e.isTombstone() != (c.value == nil) {
				t.Errorf("%s: got %+v, want %+v", name, got, want)
			}
		}
		if size := packedSize(want, len(kept)); len(o.packed) > size {
			t.Errorf("%s: took %d bytes of %d", name, len(o.packed), size)
		}
	}
}
