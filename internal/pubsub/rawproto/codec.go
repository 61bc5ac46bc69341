package rawproto

import (
	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"
)

// MaxPublishBytes is the most that Pub/Sub takes in one request, and so in one message.
const MaxPublishBytes = 10_000_000

// Frame is an encoded gRPC message, in pieces. The receiver of a frame frees it.
type Frame struct{ Pieces mem.BufferSlice }

// NewFrame returns the frame of one encoded message.
func NewFrame(encoded []byte) *Frame { return &Frame{mem.BufferSlice{mem.SliceBuffer(encoded)}} }

// Passthrough makes a call send and receive *Frame. A nil *Frame discards the reply.
var Passthrough = grpc.ForceCodecV2(codec{})

type codec struct{}

func (codec) Name() string { return "proto" }

func (codec) Marshal(v any) (mem.BufferSlice, error) { return v.(*Frame).Pieces, nil }

func (codec) Unmarshal(data mem.BufferSlice, v any) error {
	if frame := v.(*Frame); frame != nil {
		data.Ref()
		frame.Pieces = data
	}
	return nil
}
