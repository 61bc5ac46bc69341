package mapping

import (
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/internal/pubsub/rawproto"
)

// Write packs a record as the client libraries must, but with the Encoder's code. A negative partition is none.
func Write(topic, nonce string, partition int32, r *kgo.Record) (encoded []byte, err error) {
	w := messageWriter{buf: rawproto.AppendBytes(nil, fieldData, r.Value)}
	attribute := viaPrefix + string(digest(topic)) + "." + nonce
	if partition >= 0 {
		attribute += "." + strconv.Itoa(int(partition))
	}
	w.attribute(nameRecord, []byte(attribute))
	const leftToGoogle = 4
	slots := maxAttributes - leftToGoogle - 1
	if r.Value == nil {
		w.attribute(nameTombstone, flagSet)
		slots--
	}
	var extra []byte
	if r.Key != nil && isText(r.Key, maxAttributeValue) {
		w.attribute(nameKey, r.Key)
		slots--
	} else if r.Key != nil {
		extra = rawproto.AppendBytes(nil, extraKey, r.Key)
	}
	err = w.writeHeaders(r.Headers, extra, false, slots)
	return w.buf, err
}
