package topology

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// lastByName is the last version of both Fetch and Produce that names a topic. Later ones give only its ID.
const lastByName = 12

// Addressed returns a Fetch or Produce request in the form to send: by topic name if any of ids is zero.
// A cluster whose inter.broker.protocol.version is below 2.8 offers the later versions, yet gives its topics no IDs.
//
// The ids are those of every topic that the request covers. For an incremental fetch that is the whole session,
// since a session cannot change between names and IDs. A produce request must set its own acks, and not to 0.
func Addressed(request kmsg.Request, ids ...[16]byte) kmsg.Request {
	if !slices.Contains(ids, [16]byte{}) {
		return request
	}
	return byName{request}
}

// byName hides the request's type from franz-go, which picks the connection by the request's key all the same.
// As a kmsg.TimeoutRequest it keeps the time that the broker may take to answer.
type byName struct{ kmsg.Request }

func (byName) MaxVersion() int16 { return lastByName }

func (r byName) Timeout() int32 {
	switch request := r.Request.(type) {
	case *kmsg.FetchRequest:
		return request.MaxWaitMillis
	case kmsg.TimeoutRequest:
		return request.Timeout()
	}
	return 0
}
