package schema

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/sr"
	"go.uber.org/zap"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/retry"
)

const (
	maxCachedSchemas = 4096
	// maxCachedText bounds the cache by the size of the schemas' texts.
	maxCachedText = 16 << 20
	maxUnknownIDs = 4096
	// askAgainAfter is the wait before an unknown ID is asked for again, whatever the record's timestamp.
	askAgainAfter = 300 * time.Millisecond
)

// A key names a schema by its ID and the subject that is being read. An ID alone is not enough,
// because each of a registry's contexts counts from 1.
type key struct {
	subject string
	Ref
}

// A Registry is a schema registry behind a cache. It is safe for concurrent use.
type Registry struct {
	client  client
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu       sync.RWMutex
	schemas  map[key]*Schema
	text     int
	unknown  map[key]denial
	flights  map[key]*flight[*Schema]
	subjects map[history]*subject
}

// Open returns the registry of a configuration, or nil if no route has a schema. It does not connect. Log may be nil.
func Open(cfg *config.Config, log *zap.Logger) (*Registry, error) {
	if !slices.ContainsFunc(cfg.Routes, func(r config.Route) bool { return r.Schema.Enabled() }) {
		return nil, nil
	}
	connection, err := newHTTPClient(cfg.SchemaRegistry, cmp.Or(log, zap.NewNop()))
	if err != nil {
		return nil, fmt.Errorf("schema_registry: %w", err)
	}
	r := &Registry{
		schemas: map[key]*Schema{}, unknown: map[key]denial{},
		flights: map[key]*flight[*Schema]{}, subjects: map[history]*subject{},
	}
	// The library would try several addresses itself, but under one deadline, which a silent one uses up.
	for address := range strings.SplitSeq(cfg.SchemaRegistry.URL, ",") {
		api, err := sr.NewClient(sr.URLs(address), sr.HTTPClient(connection), sr.UserAgent("topicferry"))
		if err != nil {
			return nil, fmt.Errorf("schema_registry: %w", err)
		}
		r.client.addresses = append(r.client.addresses, api)
	}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	return r, nil
}

// Close ends the look-ups that are under way. A nil registry has none.
func (r *Registry) Close() {
	if r == nil {
		return
	}
	r.mu.Lock()
	r.cancel()
	r.mu.Unlock()
	r.running.Wait()
}

// Lookup returns the schema that ref means to a reader of subject, from the cache if it can.
func (r *Registry) Lookup(ctx context.Context, subject string, ref Ref) (*Schema, error) {
	return r.lookupFor(ctx, key{subject, ref}, time.Time{})
}

// lookupFor returns the schema of a record written at some time. It asks until it has the schema,
// or a denial that counts against the record.
// Callers that want the same one share a request.
func (r *Registry) lookupFor(ctx context.Context, wanted key, written time.Time) (*Schema, error) {
	for {
		if found, err := r.cached(wanted, written); found != nil || err != nil {
			return found, err
		}
		if found, err := r.ask(ctx, wanted); !IsNotFound(err) {
			return found, err
		}
	}
}

// cached returns neither a schema nor an error if the registry must be asked.
func (r *Registry) cached(wanted key, written time.Time) (*Schema, error) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if found := r.schemas[wanted]; found != nil {
		return found, nil
	}
	if denied := r.unknown[wanted]; denied.countsAgainst(written) {
		return nil, denied.err
	}
	return nil, nil
}

func (r *Registry) ask(ctx context.Context, wanted key) (*Schema, error) {
	r.mu.Lock()
	if found := r.schemas[wanted]; found != nil { // Another caller has just fetched it.
		r.mu.Unlock()
		return found, nil
	}
	f := r.flights[wanted]
	if f == nil {
		f = launch(r, func() (*Schema, error) { return r.fetch(wanted) })
		r.flights[wanted] = f
	}
	r.mu.Unlock()
	return f.wait(ctx)
}

func (r *Registry) fetch(wanted key) (*Schema, error) {
	found, err := r.client.load(r.ctx, wanted)
	if IsNotFound(err) {
		retry.Sleep(r.ctx, askAgainAfter)
		found, err = r.client.load(r.ctx, wanted)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.flights, wanted)
	if err == nil {
		r.keep(wanted, found)
	} else if IsNotFound(err) {
		if len(r.unknown) >= maxUnknownIDs {
			clear(r.unknown)
		}
		r.unknown[wanted] = r.unknown[wanted].renewed(err)
	}
	return found, err
}

// keep makes room by evicting at random, so that a cache hit need not write down when it happened.
func (r *Registry) keep(name key, s *Schema) {
	for other, old := range r.schemas {
		if len(r.schemas) < maxCachedSchemas && r.text+s.size <= maxCachedText {
			break
		}
		r.text -= old.size
		delete(r.schemas, other)
	}
	r.schemas[name] = s
	r.text += s.size
}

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
