package schema

import "context"

// A flight is work that callers share. It outlives any of them, so that one giving up does not fail the others.
type flight[T any] struct {
	done  chan struct{}
	value T
	err   error
}

// launch starts work in the background. The caller must hold the registry's lock.
func launch[T any](r *Registry, work func() (T, error)) *flight[T] {
	f := &flight[T]{done: make(chan struct{})}
	f.err = r.ctx.Err()
	if f.err != nil {
		close(f.done)
		return f
	}
	r.running.Go(func() {
		defer close(f.done)
		f.value, f.err = work()
	})
	return f
}

func (f *flight[T]) wait(ctx context.Context) (none T, err error) {
	select {
	case <-f.done:
		return f.value, f.err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}
