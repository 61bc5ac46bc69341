package benchpubsub

import (
	"errors"
	"slices"
	"sync"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/topicferry/topicferry/internal/pubsub/rawproto"
)

// decoder reads what it needs from an encoded request, and keeps none of the bytes.
type decoder func(request []byte) error

// rawCodec spares the server protobuf's messages. It decodes with a decoder, and sends a *[]byte from buffers.
// It also takes a proto.Message, for the calls whose cost does not matter.
type rawCodec struct{}

func (rawCodec) Name() string { return "proto" }

func (rawCodec) Marshal(reply any) (mem.BufferSlice, error) {
	if message, ok := reply.(proto.Message); ok {
		encoded, err := proto.Marshal(message)
		return mem.BufferSlice{mem.SliceBuffer(encoded)}, err
	}
	return mem.BufferSlice{mem.NewBuffer(reply.(*[]byte), &buffers)}, nil
}

func (rawCodec) Unmarshal(data mem.BufferSlice, request any) error {
	if message, ok := request.(proto.Message); ok {
		return proto.Unmarshal(data.Materialize(), message)
	}
	decode := request.(decoder)
	if len(data) == 1 {
		return decode(data[0].ReadOnlyData())
	}
	whole := buffers.Get(data.Len())
	defer buffers.Put(whole)
	data.CopyTo(*whole)
	return decode(*whole)
}

// bufferPool, unlike gRPC's own, does not clear what it hands out.
type bufferPool struct{ pool sync.Pool }

var buffers bufferPool

func (p *bufferPool) Get(length int) *[]byte {
	buffer, ok := p.pool.Get().(*[]byte)
	if !ok {
		buffer = new([]byte)
	}
	*buffer = slices.Grow((*buffer)[:0], length)[:length]
	return buffer
}

func (p *bufferPool) Put(buffer *[]byte) { p.pool.Put(buffer) }

// checkScanned returns an error if a scanner stopped at a malformed field.
func checkScanned(fields *rawproto.Scanner) error {
	if fields.Malformed() {
		return errors.New("the request is not valid protobuf")
	}
	return nil
}

// bytesField is the first field of that number, or nil.
func bytesField(message []byte, number protowire.Number) ([]byte, error) {
	fields := rawproto.Fields(message)
	for fields.Next() {
		if fields.Number == number {
			return fields.Bytes, nil
		}
	}
	return nil, checkScanned(&fields)
}
