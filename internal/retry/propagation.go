package retry

import (
	"maps"
	"path"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
)

// Propagation waits for a new resource, which Pub/Sub may call missing for a while, even after it has once found it.
var Propagation = Policy{Initial: 25 * time.Millisecond, Max: 2 * time.Second, Limit: 2 * time.Minute}

// deleteLimit is how long a delete waits instead for a resource that has answered, since someone else may have deleted it.
const deleteLimit = 3 * time.Second

// NotYet reports whether an error may only mean that a resource, made at that time, has yet to propagate.
func NotYet(err error, made time.Time) bool {
	return status.Code(err) == codes.NotFound && time.Since(made) < Propagation.Limit
}

// newResources are those that a connection has made lately.
type newResources struct {
	mu    sync.Mutex
	names map[string]newResource
}

type newResource struct {
	made time.Time
	// answered says that a call on it has succeeded since.
	answered, sought bool
}

// note takes in the outcome of one try of a call.
func (n *newResources) note(method string, request, reply any, err error) {
	method = path.Base(method)
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.names == nil {
		n.names = map[string]newResource{}
	}
	if err == nil {
		for _, name := range n.namedIn(request) {
			n.names[name] = newResource{made: n.names[name].made, answered: true, sought: n.names[name].sought || method == "Seek"}
		}
	}
	switch code := status.Code(err); {
	case strings.HasPrefix(method, "Create") && (code == codes.OK || code == codes.AlreadyExists):
		maps.DeleteFunc(n.names, func(_ string, r newResource) bool { return time.Since(r.made) > Propagation.Limit })
		for _, message := range []any{request, reply} { // only the reply has a schema's full name
			if named, ok := message.(interface{ GetName() string }); ok && named.GetName() != "" {
				n.names[named.GetName()] = newResource{made: time.Now()}
			}
		}
	case strings.HasPrefix(method, "Delete") && code != codes.NotFound: // After a lost reply, NotFound is the truth.
		for _, name := range n.namedIn(request) {
			delete(n.names, name)
		}
	}
}

// explain reports whether a call may have failed only because it names a new resource. Google gives no code for
// an early snapshot, and before a seek a new subscription cannot have the old backlog that FailedPrecondition means.
func (n *newResources) explain(method string, request any, began time.Time, err error) bool {
	early := status.Code(err) == codes.FailedPrecondition && path.Base(method) == "CreateSnapshot"
	if !early && status.Code(err) != codes.NotFound {
		return false
	}
	overdue := strings.HasPrefix(path.Base(method), "Delete") && time.Since(began) > deleteLimit
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, name := range n.namedIn(request) {
		found := n.names[name]
		if time.Since(found.made) < Propagation.Limit && (!early || !found.sought) && (!overdue || !found.answered) {
			return true
		}
	}
	return false
}

func (n *newResources) namedIn(request any) (names []string) {
	if message, ok := request.(proto.Message); ok && len(n.names) > 0 {
		_ = protorange.Range(message.ProtoReflect(), func(at protopath.Values) error { // it fails only if this does
			if name, isText := at.Index(-1).Value.Interface().(string); isText && !n.names[name].made.IsZero() {
				names = append(names, name)
			}
			return nil
		})
	}
	return names
}
