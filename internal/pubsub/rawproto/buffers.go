package rawproto

import (
	"math/bits"
	"sync"

	"google.golang.org/grpc/mem"
)

// Buffers is a pool for gRPC's frames and messages, which are written in full before they are read.
// gRPC's own pool clears a buffer each time, and that is a megabyte for any message over 32 KiB.
var Buffers mem.BufferPool = new(bufferPool)

// maxPooledBits is the size from which rounding up would waste more than a new buffer costs.
const maxPooledBits = 21

// A bufferPool has a pool for each capacity that is a power of two.
type bufferPool [maxPooledBits + 1]sync.Pool

func (p *bufferPool) Get(length int) *[]byte {
	size := bits.Len(uint(max(length, 1) - 1))
	if size > maxPooledBits {
		return new(make([]byte, length))
	}
	buffer, ok := p[size].Get().(*[]byte)
	if !ok {
		return new(make([]byte, length, 1<<size))
	}
	*buffer = (*buffer)[:length]
	return buffer
}

func (p *bufferPool) Put(buffer *[]byte) {
	if size := bits.Len(uint(cap(*buffer))) - 1; size >= 0 && cap(*buffer) <= 1<<maxPooledBits {
		p[size].Put(buffer)
	}
}
