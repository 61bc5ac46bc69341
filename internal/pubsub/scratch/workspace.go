package scratch

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc"

	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/retry"
)

const (
	// sharedFor is how long a listing of settings, or a reading of Pub/Sub's clock, serves further reads.
	sharedFor = time.Minute
	// sharedRest is how long a new resource is left alone, since each call that does not find it yet counts too.
	sharedRest = time.Second
	// sharedTick takes the place of pubsub.SilenceTick, at which hundreds of readers would keep a core busy.
	sharedTick = 100 * time.Millisecond
	// mostSubscriptions is a project's limit.
	mostSubscriptions = 10_000
)

// A Workspace makes the scratch resources of a command that may read thousands of topics.
// Its calls keep under the project's admin quota, and wait if others have used that up. It is safe for concurrent use.
type Workspace struct {
	project, owner string
	pace           *pace
	// sharing is set by Share.
	sharing       bool
	topics        listings[*pubsubpb.Topic]
	subscriptions listings[*pubsubpb.Subscription]
	emulator      atomic.Pointer[bool]

	// asking is held while the clock is read.
	asking sync.Mutex
	clock  clockReading
	// clockFailed says that the last reading failed, so that reads do not queue up for the next failure.
	clockFailed bool
}

// NewWorkspace takes a connection that repeats no call, and the project and owner of Options.
func NewWorkspace(conn grpc.ClientConnInterface, project, owner string) *Workspace {
	w := &Workspace{project: project, owner: owner}
	w.pace = &pace{ClientConnInterface: conn, limit: callsPerMinute, window: time.Minute, hold: 2 * time.Second}
	w.topics.page = func(ctx context.Context, project, token string) ([]*pubsubpb.Topic, string, error) {
		request := &pubsubpb.ListTopicsRequest{Project: project, PageSize: pubsub.PageSize, PageToken: token}
		page, err := pubsubpb.NewPublisherClient(w.Conn()).ListTopics(ctx, request)
		return page.GetTopics(), page.GetNextPageToken(), err
	}
	w.subscriptions.page = func(ctx context.Context, project, token string) ([]*pubsubpb.Subscription, string, error) {
		request := &pubsubpb.ListSubscriptionsRequest{Project: project, PageSize: pubsub.PageSize, PageToken: token}
		page, err := w.client().ListSubscriptions(ctx, request)
		return page.GetSubscriptions(), page.GetNextPageToken(), err
	}
	return w
}

// Share brings a read down to five calls, and makes it a few seconds longer, which pays for many topics.
// Listings then take the place of Gets, and one reading of the clock serves many. It comes before the first read.
func (w *Workspace) Share() { w.sharing = true }

// Conn returns a connection for the command's other admin calls. It repeats them as retry.Conn does.
func (w *Workspace) Conn() grpc.ClientConnInterface { return quotaConn{retry.Conn(w.pace)} }

func (w *Workspace) client() pubsubpb.SubscriberClient { return pubsubpb.NewSubscriberClient(w.Conn()) }

// Admit waits until the quota has room for one more read. The caller calls done when that has ended.
func (w *Workspace) Admit(ctx context.Context) (done func(), err error) { return w.pace.admit(ctx) }

// Vacancies is how many more subscriptions the project may have, as far as a listing shows.
func (w *Workspace) Vacancies(ctx context.Context) int {
	return mostSubscriptions - len(w.subscriptions.since(ctx, w.project, time.Now().Add(-sharedFor)))
}

// Topic describes a topic as it is, or was within the last minute.
func (w *Workspace) Topic(ctx context.Context, name string) (*pubsubpb.Topic, error) {
	if w.sharing {
		if found := w.topics.since(ctx, pubsub.ProjectOf(name), time.Now().Add(-sharedFor))[name]; found != nil {
			return found, nil
		}
	}
	return pubsubpb.NewPublisherClient(w.Conn()).GetTopic(ctx, &pubsubpb.GetTopicRequest{Topic: name})
}

// Subscription describes a subscription as it is, or was within the last minute.
func (w *Workspace) Subscription(ctx context.Context, name string) (*pubsubpb.Subscription, error) {
	if w.sharing {
		if found := w.subscriptions.since(ctx, pubsub.ProjectOf(name), time.Now().Add(-sharedFor))[name]; found != nil {
			return found, nil
		}
	}
	return w.client().GetSubscription(ctx, &pubsubpb.GetSubscriptionRequest{Subscription: name})
}

// OnEmulator is pubsub.IsEmulator, which it asks until that has answered once.
func (w *Workspace) OnEmulator(ctx context.Context) (bool, error) {
	if known := w.emulator.Load(); known != nil {
		return *known, nil
	}
	emulator, err := pubsub.IsEmulator(ctx, pubsubpb.NewSchemaServiceClient(w.Conn()), w.project)
	if err == nil {
		w.emulator.Store(&emulator)
	}
	return emulator, err
}

// Create is the package's Create, with the workspace's project and owner.
func (w *Workspace) Create(ctx context.Context, options Options) (*Subscription, error) {
	emulator, err := w.OnEmulator(ctx)
	if err != nil {
		return nil, err
	}
	options.Project, options.Owner = w.project, w.owner
	s, err := createThrough(ctx, w.Conn(), options, emulator)
	if err == nil && w.sharing {
		s.shared, s.rest = w, sharedRest
	}
	return s, err
}

// AckedBefore is the package's AckedBefore.
func (w *Workspace) AckedBefore(ctx context.Context, subscription string) (time.Time, error) {
	maker := Maker{client: w.client(), project: w.project, owner: w.owner}
	if w.sharing {
		maker.rest = sharedRest
	}
	return maker.AckedBefore(ctx, subscription)
}

// Sweep is the package's Sweep.
func (w *Workspace) Sweep(ctx context.Context) (deleted []string, err error) {
	return sweep(ctx, w.client(), w.project)
}

// readClock returns a recent reading, or else takes one through s.
func (w *Workspace) readClock(ctx context.Context, s *Subscription) (reading clockReading, err error) {
	w.asking.Lock()
	defer w.asking.Unlock()
	if w.clock.isRecent() {
		return w.clock, nil
	}
	if w.clockFailed {
		w.asking.Unlock()
		reading, err = s.readClock(ctx)
		w.asking.Lock()
	} else {
		reading, err = s.readClock(ctx)
	}
	w.clockFailed = err != nil
	if err == nil {
		w.clock = reading
	}
	return reading, err
}
