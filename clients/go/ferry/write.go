package ferry

import (
	"cmp"
	cryptorand "crypto/rand"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"unicode/utf8"

	"cloud.google.com/go/pubsub/v2"
)

const (
	// maxAttributes leaves four of Pub/Sub's hundred to Google's client, which adds some when it traces.
	maxAttributes = 96
	maxName       = 256
	maxText       = 1024
	maxPartition  = 999_999_999
	nonceBytes    = 12
	noPartition   = -1
)

// ErrTooManyHeaders reports a key and headers that exceed the 70 kB or so that a message's attributes hold.
var ErrTooManyHeaders = errors.New("ferry: the key and headers do not fit in a message's attributes; move the largest into the value")

// Message makes the message for a record, with the ordering key that the bridge gives the same key. A nil key or value
// is null. Each call makes a new record: to retry a publish, publish the same message again.
func (r *Route) Message(key, value []byte, headers ...Header) (*pubsub.Message, error) {
	switch {
	case !r.namesPartition():
		return r.message(noPartition, key, value, headers)
	case r.partitioner == nil:
		return nil, errors.New("ferry: the route names no partitioner, so give MessageIn the partition that the record would have had in Kafka")
	case key == nil:
		return r.message(rand.IntN(r.partitions), key, value, headers)
	default:
		return r.message(r.partitioner(key, r.partitions), key, value, headers)
	}
}

// MessageIn is [Route.Message] for a producer that chooses its Kafka partitions itself.
func (r *Route) MessageIn(partition int, key, value []byte, headers ...Header) (*pubsub.Message, error) {
	if partition < 0 || partition >= cmp.Or(r.partitions, maxPartition) {
		return nil, fmt.Errorf("ferry: the topic has no partition %d", partition)
	}
	return r.message(partition, key, value, headers)
}

func (r *Route) message(partition int, key, value []byte, headers []Header) (*pubsub.Message, error) {
	var nonce [nonceBytes]byte
	cryptorand.Read(nonce[:])
	attributes := map[string]string{nameRecord: version + "." + r.digest + "." + base64URL.EncodeToString(nonce[:])}
	if partition != noPartition {
		attributes[nameRecord] += "." + strconv.Itoa(partition)
	}
	if value == nil {
		attributes[nameTombstone] = "1"
	}
	var packedKey []byte
	if isText(key, maxText) {
		attributes[nameKey] = string(key)
	} else if key != nil {
		packedKey = appendField(nil, extraKey, key)
	}
	more, err := headerAttributes(packedKey, headers, maxAttributes-len(attributes))
	if err != nil {
		return nil, err
	}
	maps.Copy(attributes, more)
	return &pubsub.Message{Data: value, Attributes: attributes, OrderingKey: r.orderingKey(partition, key)}, nil
}

func (r *Route) orderingKey(partition int, key []byte) string {
	switch {
	case r.ordering == "lanes":
		return fmt.Sprintf("%s/%d/%d", r.kafkaTopic, partition, xxh64(key)%uint64(r.lanes))
	case r.ordering == "partition":
		return fmt.Sprintf("%s/%d", r.kafkaTopic, partition)
	case r.ordering == "partition-number":
		return strconv.Itoa(partition)
	case r.ordering == "none" || key == nil:
		return ""
	case len(key) > 0 && isText(key, maxText):
		return string(key)
	default:
		return ownPrefix + digest(string(key), 16)
	}
}

func isText(value []byte, limit int) bool {
	return value != nil && len(value) <= limit && utf8.Valid(value)
}

// headerAttributes gives as many headers as it can an attribute of their own, for subscriptions' filters, and packs the rest.
func headerAttributes(packedKey []byte, headers []Header, room int) (map[string]string, error) {
	var plain []int
	named := map[string]bool{}
	for i, h := range slices.Backward(headers) { // In Kafka the last header of a name counts.
		if h.Name != "" && isText([]byte(h.Name), maxName) && isText(h.Value, maxText) && !isReserved(h.Name, false) && !named[h.Name] {
			named[h.Name], plain = true, append(plain, i)
		}
	}
	// The smallest are packed first, since each frees an attribute for the fewest bytes.
	slices.SortStableFunc(plain, func(a, b int) int { return len(packHeader(headers[a])) - len(packHeader(headers[b])) })
	for first := max(len(plain)-room, 0); first <= len(plain); first++ {
		if attributes := pack(packedKey, headers, plain[first:]); len(attributes) <= room {
			return attributes, nil
		}
	}
	return nil, ErrTooManyHeaders
}

// pack returns the headers at the indexes plain as attributes, and all else that the record needs as ferry_x attributes.
func pack(packedKey []byte, headers []Header, plain []int) map[string]string {
	plain = slices.SortedFunc(slices.Values(plain), func(a, b int) int { return byName(headers[a], headers[b]) })
	attributes, order := map[string]string{}, make([]byte, len(headers))
	for rank, i := range plain {
		attributes[headers[i].Name], order[i] = string(headers[i].Value), byte(rank+1)
	}
	if packedKey == nil && len(plain) == len(headers) && slices.IsSorted(plain) {
		return attributes
	}
	encoded := slices.Clone(packedKey)
	for i, h := range headers {
		if order[i] == 0 {
			encoded = append(encoded, packHeader(h)...)
		}
	}
	if len(order) > 0 {
		encoded = appendField(encoded, extraOrder, order)
	}
	for part, text := range slices.Collect(slices.Chunk(base64URL.AppendEncode(nil, encoded), maxText)) {
		attributes[extraPrefix+strconv.Itoa(part)] = string(text)
	}
	return attributes
}

func packHeader(h Header) []byte {
	body := appendField(nil, headerName, []byte(h.Name))
	if h.Value != nil {
		body = appendField(body, headerValue, h.Value)
	}
	return appendField(nil, extraHeader, body)
}
