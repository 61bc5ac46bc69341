package rig

import (
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Intercept shows every request of one type to answer. If that returns nil, the broker handles the request.
// Calls come one at a time, on the cluster's goroutine.
func Intercept[R kmsg.Request](cluster *kfake.Cluster, answer func(R) kmsg.Response) {
	var kind R
	cluster.ControlKey(kind.Key(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		response := answer(request.(R))
		return response, nil, response != nil
	})
}

// SleepControl is kfake's, for a control function that may be asleep when the test ends. wakeup must return by then.
// One that a closing cluster wakes keeps kfake's lock for good, and the goroutines that wait for it leak.
func (r *Rig) SleepControl(wakeup func()) {
	open := r.sleepers.TryRLock()
	if open {
		defer r.sleepers.RUnlock()
		r.Kafka.SleepControl(wakeup)
	}
}

// CountRequests counts the requests of one type, such as *kmsg.FetchRequest, from here on.
func CountRequests[R kmsg.Request](cluster *kfake.Cluster) *atomic.Int64 {
	var count atomic.Int64
	Intercept(cluster, func(R) kmsg.Response {
		count.Add(1)
		return nil
	})
	return &count
}

// TierStorage makes the cluster answer as Kafka 3.6 and 3.7 do when every record is in remote storage:
// a fetch that would not wait for the remote read gets an empty answer.
func TierStorage(cluster *kfake.Cluster) {
	// remoteRead is how long a read from remote storage is said to take. No test waits for it.
	const remoteRead = 3 * time.Second
	Intercept(cluster, func(request *kmsg.FetchRequest) kmsg.Response {
		wait := time.Duration(request.MaxWaitMillis) * time.Millisecond
		if wait >= remoteRead {
			return nil
		}
		cluster.SleepControl(func() { time.Sleep(wait) })
		return request.ResponseKind()
	})
}
