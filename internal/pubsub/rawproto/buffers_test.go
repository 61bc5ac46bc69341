package rawproto

import "testing"

func TestBuffersFitWhateverWasPutBack(t *testing.T) {
	var pool bufferPool
	lengths := []int{0, 1, 2, 3, 1023, 1024, 1025, 2047, 1 << maxPooledBits, 1<<maxPooledBits + 1}
	for _, odd := range lengths {
		pool.Put(new(make([]byte, odd)))
	}
	for range 2 {
		for _, length := range lengths {
			buffer := pool.Get(length)
			if len(*buffer) != length || cap(*buffer) > 4*max(length, 1) {
				t.Errorf("asked for %d bytes, got %d of %d", length, len(*buffer), cap(*buffer))
			}
			pool.Put(buffer)
		}
	}
}
