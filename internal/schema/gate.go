package schema

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/schema/revision"
)

const (
	// lookSpacing is the least time between two reads of a topic's schema. Each partition of a held route asks for them,
	// and they count against Pub/Sub's admin quota.
	lookSpacing = 500 * time.Millisecond
	applyCure   = "Run topicferry apply, which adds the revision or says why it cannot. The route then goes on by itself."
	unbindCure  = "Take the schema off the Pub/Sub topic, and set schema.bind: false."
)

// A Gate knows which writers a Pub/Sub topic's schema carries. Pub/Sub's own validation cannot tell, since binary data
// may fit a wrong revision by chance. A Gate that may not read the topic's schema admits everything, as a nil one does.
type Gate struct {
	codec    *Codec
	conn     grpc.ClientConnInterface
	topic    string
	encoding pubsubpb.Encoding
	// looking is a lock, taken during Look, that a caller can stop waiting for.
	looking chan struct{}
	view    atomic.Pointer[topicView]
}

// A topicView is a topic's schema at one time.
type topicView struct {
	seen time.Time
	// settings is nil if the topic has no schema, or may not be seen.
	settings *pubsubpb.SchemaSettings
	deleted  bool
	// revisions is nil if they cannot be read.
	revisions []*revision.Revision
	covered   sync.Map // of Writer to bool
}

// Gate returns the gate of the topic, by its full name, that the codec's records go to.
func (c *Codec) Gate(conn grpc.ClientConnInterface, topic string) *Gate {
	if c == nil {
		return nil
	}
	g := &Gate{codec: c, conn: conn, topic: topic, encoding: pubsubpb.Encoding_BINARY, looking: make(chan struct{}, 1)}
	if c.settings.Encoding == config.JSON {
		g.encoding = pubsubpb.Encoding_JSON
	}
	return g
}

// Admits reports whether the topic's schema, as last read, carries a writer. It never waits, so after false the caller
// must ask Check, which reads the schema again. A tombstone has the zero Writer.
func (g *Gate) Admits(w Writer) bool { return g == nil || g.admits(g.view.Load(), w) }

func (g *Gate) admits(v *topicView, w Writer) bool {
	switch {
	case v == nil:
		return false
	case v.settings == nil:
		return true
	case v.deleted || v.encoding() != g.encoding:
		return false
	case w.Schema == nil:
		return true
	case w.Schema.Sealed || w.Schema.Kind == JSONSchema:
		return false
	case v.revisions == nil:
		return true
	}
	if known, ok := v.covered.Load(w); ok {
		return known == true
	}
	covered := slices.ContainsFunc(v.revisions, func(r *revision.Revision) bool {
		return r.Covers(revision.Writer{Avro: w.Schema.Avro, Message: w.Message}, g.encoding)
	})
	v.covered.Store(w, covered)
	return covered
}

// encoding is JSON unless the topic says otherwise.
func (v *topicView) encoding() pubsubpb.Encoding {
	return max(v.settings.GetEncoding(), pubsubpb.Encoding_JSON)
}

// Check returns nil if the gate admits a writer, if need be after another look.
// The error is a TopicProblem, or Pub/Sub's.
func (g *Gate) Check(ctx context.Context, w Writer) error {
	if g.Admits(w) {
		return nil
	}
	if err := g.Look(ctx); err != nil {
		return err
	}
	if v := g.view.Load(); !g.admits(v, w) {
		return g.whyClosed(ctx, v, w)
	}
	return nil
}

// Refused explains why the topic's schema refused a record that decodes under its own.
// The record must not be a tombstone. The result is always a TopicProblem.
func (g *Gate) Refused(ctx context.Context, w Writer) error {
	_ = g.Look(ctx) // If this fails, the last view still gives an explanation.
	v := g.view.Load()
	if v != nil && !g.admits(v, w) {
		return g.whyClosed(ctx, v, w)
	}
	name, cure := g.describe(ctx, w)
	if v != nil && v.revisions != nil {
		cure = "A revision does carry it, and a new one takes some minutes to count. If the refusal lasts, run topicferry plan."
	}
	if w.Schema.IsRaw() && g.encoding == pubsubpb.Encoding_BINARY {
		cure = "Pub/Sub wants a length before Avro's bytes, and Kafka's serializers write none. Use JSON on the route and the topic. Or else: " + unbindCure
	}
	return topicRefusal(fmt.Sprintf("The topic's Pub/Sub schema refuses a record that is valid under %s.", name), cure)
}

// whyClosed explains why a view does not admit a writer.
func (g *Gate) whyClosed(ctx context.Context, v *topicView, w Writer) error {
	switch {
	case v.deleted:
		return topicRefusal("The topic's Pub/Sub schema has been deleted, so it refuses every message.", "Run topicferry apply.")
	case v.encoding() != g.encoding:
		has := strings.ToLower(v.encoding().String())
		return topicRefusal(
			fmt.Sprintf("The topic's Pub/Sub schema takes %s, but the route has schema.encoding: %s.", has, g.codec.settings.Encoding),
			fmt.Sprintf("Set schema.encoding: %s, or change the topic's encoding, which its subscribers will notice.", has))
	}
	name, cure := g.describe(ctx, w)
	switch {
	case w.Schema.Sealed:
		return topicRefusal(fmt.Sprintf("Values of %s are encrypted whole, which no Pub/Sub schema takes.", name), unbindCure)
	case w.Schema.Kind == JSONSchema:
		return topicRefusal(fmt.Sprintf("Pub/Sub has no schemas for JSON Schema, the kind of %s.", name), unbindCure)
	}
	return topicRefusal(fmt.Sprintf("The topic's Pub/Sub schema has no revision for %s.", name), cure)
}

// describe names a writer, and says how it would get a revision.
func (g *Gate) describe(ctx context.Context, w Writer) (name, cure string) {
	ref, h, settings := w.Schema.Ref, g.codec.history, g.codec.settings
	isWriter := func(v Version) bool { return ref == Ref{ID: v.ID} || ref != Ref{} && ref == Ref{GUID: v.GUID} }
	all := history{subject: h.subject}
	versions, err := g.codec.registry.knownVersions(all), error(nil)
	if !slices.ContainsFunc(versions, isWriter) {
		versions, err = g.codec.registry.refresh(all).wait(ctx)
	}
	name, cure = "the schema with "+ref.String(), applyCure
	if i := slices.IndexFunc(versions, isWriter); i >= 0 {
		name = versions[i].String()
		if versions[i].Number < h.first {
			cure = fmt.Sprintf("Lower schema.first_version to %d, and run topicferry apply.", versions[i].Number)
		}
	} else if err == nil || IsNotFound(err) {
		name += ", which is no live version of subject " + h.subject
		cure = "Register it there or correct schema.subject, and run topicferry apply. Or else, as when a record-name strategy gives the topic several subjects: " + unbindCure
	}
	if w.Message != nil && w.Message != w.Schema.Message(settings.Message) {
		name = fmt.Sprintf("message %s of %s", w.Message.FullName(), name)
		cure = "If the topic has no other messages, name this one in schema.message and run topicferry apply. Or else: " + unbindCure
	}
	if !settings.Bind {
		cure = "The route has schema.bind: false. Take the schema off the Pub/Sub topic, or remove that key and run topicferry apply."
	}
	return name, cure
}

// Look reads the topic's schema again, unless that has only just been done.
func (g *Gate) Look(ctx context.Context) error {
	if g == nil {
		return nil
	}
	select {
	case g.looking <- struct{}{}:
		defer func() { <-g.looking }()
	case <-ctx.Done():
		return ctx.Err()
	}
	last := g.view.Load()
	if last != nil && time.Since(last.seen) < lookSpacing {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	topic, err := pubsubpb.NewPublisherClient(g.conn).GetTopic(pubsub.Routed(ctx, "topic", g.topic), &pubsubpb.GetTopicRequest{Topic: g.topic})
	v := &topicView{settings: topic.GetSchemaSettings()}
	v.deleted = v.settings.GetSchema() == revision.DeletedSchema
	if v.settings != nil && !v.deleted {
		v.revisions, err = g.revisions(ctx, v.settings)
		if status.Code(err) == codes.NotFound {
			v.deleted, err = true, nil
		}
	}
	if code := status.Code(err); code != codes.OK && code != codes.PermissionDenied && code != codes.Unimplemented {
		return err
	}
	v.seen = time.Now()
	g.view.Store(v)
	return nil
}

// revisions returns nil if one does not parse here, since that might be the one that a writer needs.
func (g *Gate) revisions(ctx context.Context, settings *pubsubpb.SchemaSettings) (parsed []*revision.Revision, err error) {
	listed, err := revision.List(ctx, pubsubpb.NewSchemaServiceClient(g.conn), settings.GetSchema())
	if err != nil {
		return nil, err
	}
	for _, definition := range revision.Allowed(settings, listed) {
		one, unreadable := revision.Parse(definition)
		if unreadable != nil {
			return nil, nil
		}
		parsed = append(parsed, one)
	}
	return parsed, nil
}

// RefusesTombstones reports whether a topic's schema refuses empty data. Binary Protobuf without required fields takes it.
func RefusesTombstones(ctx context.Context, conn grpc.ClientConnInterface, topic *pubsubpb.Topic) (bool, error) {
	settings := topic.GetSchemaSettings()
	if settings.GetEncoding() != pubsubpb.Encoding_BINARY {
		return settings != nil, nil
	}
	ctx, cancel := context.WithTimeout(pubsub.Routed(ctx, "name", settings.GetSchema()), requestTimeout)
	defer cancel()
	newest, err := pubsubpb.NewSchemaServiceClient(conn).GetSchema(ctx, &pubsubpb.GetSchemaRequest{Name: settings.GetSchema(), View: pubsubpb.SchemaView_FULL})
	if err != nil {
		return false, fmt.Errorf("describe %s: %w", settings.GetSchema(), err)
	} else if newest.GetType() != pubsubpb.Schema_PROTOCOL_BUFFER {
		return true, nil
	}
	parsed, err := revision.Parse(newest)
	if err != nil {
		return false, fmt.Errorf("read %s: %w", settings.GetSchema(), err)
	}
	return !parsed.TakesEmpty(settings.GetEncoding()), nil
}
