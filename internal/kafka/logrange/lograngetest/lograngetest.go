// Package lograngetest makes a kfake cluster answer as one with tiered storage does.
package lograngetest

import (
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// remoteRead is how long a read from remote storage is said to take. No test waits for it.
const remoteRead = 3 * time.Second

// Tier puts every record in remote storage, as of Kafka 3.6 and 3.7: a fetch that would not wait for it gets an empty answer.
func Tier(cluster *kfake.Cluster) {
	cluster.ControlKey(int16(kmsg.Fetch), func(raw kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		request := raw.(*kmsg.FetchRequest)
		wait := time.Duration(request.MaxWaitMillis) * time.Millisecond
		if wait >= remoteRead {
			return nil, nil, false
		}
		cluster.SleepControl(func() { time.Sleep(wait) })
		return request.ResponseKind(), nil, true
	})
}
