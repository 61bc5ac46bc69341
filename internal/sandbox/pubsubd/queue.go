package pubsubd

// queue is first in, first out, and lets go of what it has given out.
type queue[Item any] []Item

func (q *queue[Item]) push(item Item) { *q = append(*q, item) }

func (q *queue[Item]) pop() Item {
	var none Item
	item := (*q)[0]
	(*q)[0] = none
	*q = (*q)[1:]
	if len(*q) == 0 {
		*q = nil
	}
	return item
}

// leaseHeap is a container/heap with the earliest deadline first.
type leaseHeap []*lease

func (h *leaseHeap) Len() int { return len(*h) }

func (h *leaseHeap) Less(i, j int) bool { return (*h)[i].deadline.Before((*h)[j].deadline) }

func (h *leaseHeap) Swap(i, j int) {
	leases := *h
	leases[i], leases[j] = leases[j], leases[i]
	leases[i].heapIndex, leases[j].heapIndex = i, j
}

func (h *leaseHeap) Push(item any) {
	added := item.(*lease)
	added.heapIndex = len(*h)
	*h = append(*h, added)
}

func (h *leaseHeap) Pop() any {
	last := len(*h) - 1
	removed := (*h)[last]
	(*h)[last] = nil
	*h = (*h)[:last]
	return removed
}
