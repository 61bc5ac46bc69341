package mapping

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/cespare/xxhash/v2"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/internal/pubsub/rawproto"
)

var fuzzDecoder = NewDecoder(DecoderConfig{PubSubTopic: "projects/p/topics/one", ClusterID: "c", KafkaTopic: "b"})

// FuzzFerryAttributes signs whatever it makes up, or the checksum would keep it from the decoder proper.
func FuzzFerryAttributes(f *testing.F) {
	f.Add([]byte("\x0a\x01\xff\x12\x06\x0a\x01h\x12\x01v\x1a\x02\x01\x00"), "AAAAAAAA", "kafka.timestamp", "5", []byte("data"))
	f.Add([]byte("\x20\x05\x1a\x03\x01\x01\xff"), "", "key", "k", []byte{})
	f.Add([]byte("\x12\xff\xff\xff\xff\x0f"), "AAAAAAAA", "ferry_x1", "!", []byte{})
	f.Fuzz(func(t *testing.T, extra []byte, path, name, value string, data []byte) {
		w := messageWriter{buf: rawproto.AppendBytes(nil, fieldData, data), sum: checksum(xxhash.Sum64(data))}
		w.attribute(nameID, []byte("k.AAAAAAAA.0.0"))
		w.attribute("plain", []byte("1"))
		w.attribute(name, []byte(value))
		w.attribute(extraPrefix+"0", base64URL.AppendEncode(nil, extra))
		w.attribute(nameVia, appendVia(nil, []byte(path), fuzzDecoder.source, w.sum))

		decoded, err := fuzzDecoder.Decode(w.buf)
		if errors.Is(err, ErrEcho) {
			return
		} else if err != nil {
			t.Fatalf("a well-formed message was refused: %v", err)
		}
		r := decoded.Record
		if !bytes.Equal(r.Value, data) || !slices.ContainsFunc(r.Headers, func(h kgo.RecordHeader) bool { return h.Key == "plain" }) {
			t.Fatalf("something was lost: value %q, headers %q", r.Value, r.Headers)
		}
		if _, _, sealed := unseal(&r, false); !sealed && len(r.Headers[len(r.Headers)-2].Value) <= maxAttributeValue && isText([]byte(value), maxAttributeValue) {
			t.Fatalf("the record would come back as new: %q", r.Headers)
		}
	})
}

func FuzzDecodeAnyBytes(f *testing.F) {
	valid, _, _ := NewEncoder(EncoderConfig{PubSubTopic: "projects/p/topics/one"}).Append(nil, &kgo.Record{Key: []byte{0xff}})
	f.Add(valid)
	f.Add([]byte("\x12\x05\x0a\xff"))
	f.Fuzz(func(t *testing.T, encoded []byte) {
		before := bytes.Clone(encoded)
		if _, err := fuzzDecoder.Decode(encoded); err != nil && !errors.Is(err, errMalformed) && !errors.Is(err, ErrEcho) {
			t.Fatal(err)
		}
		if !bytes.Equal(before, encoded) {
			t.Fatal("decoding changed its input")
		}
	})
}
