package route

// A Queue is first in, first out, on a ring buffer.
type Queue[T any] struct {
	ring       []T // its length is a power of two
	head, size int
}

// Len is the number of elements.
func (q *Queue[T]) Len() int { return q.size }

// At returns the element that has i before it.
func (q *Queue[T]) At(i int) T { return q.ring[(q.head+i)&(len(q.ring)-1)] }

// Push adds v at the back.
func (q *Queue[T]) Push(v T) {
	q.grow()
	q.ring[(q.head+q.size)&(len(q.ring)-1)] = v
	q.size++
}

// PushFront puts values, in their order, before everything else.
func (q *Queue[T]) PushFront(values []T) {
	for i := len(values) - 1; i >= 0; i-- {
		q.grow()
		q.head = (q.head - 1) & (len(q.ring) - 1)
		q.ring[q.head] = values[i]
		q.size++
	}
}

// Pop removes the first element. The queue must not be empty.
func (q *Queue[T]) Pop() T {
	var zero T
	v := q.ring[q.head]
	q.ring[q.head] = zero
	q.head = (q.head + 1) & (len(q.ring) - 1)
	q.size--
	return v
}

func (q *Queue[T]) grow() {
	if q.size == len(q.ring) {
		ring := make([]T, max(2*q.size, 4))
		copy(ring[copy(ring, q.ring[q.head:]):], q.ring[:q.head])
		q.ring, q.head = ring, 0
	}
}
