package verify

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/internal/schema"
)

// An unframer brings the records and messages of a schema route to one form: the framing, and the body or,
// under encoding: json, its normalized form. It is safe for concurrent use. A nil unframer changes nothing.
type unframer struct {
	normalizer
	settings config.RouteSchema
	subject  string
	// lookup and versions find nothing once there is a failure, after which no verdict holds.
	lookup   func(schema.Ref) *schema.Schema
	versions func() []schema.Version
	failure  atomic.Pointer[error]
}

func (v *verifier) unframerOf(ctx context.Context, link config.Link) *unframer {
	if !link.Route.Schema.Enabled() {
		return nil
	}
	u := &unframer{settings: link.Route.Schema, subject: link.Subject()}
	u.lookup = func(ref schema.Ref) (found *schema.Schema) {
		u.ask(ctx, func() (err error) {
			found, err = v.env.Registry.Lookup(ctx, u.subject, ref)
			return err
		})
		return found
	}
	u.versions = sync.OnceValue(func() (found []schema.Version) {
		u.ask(ctx, func() (err error) {
			found, err = v.env.Registry.Versions(ctx, u.subject, u.settings.FirstVersion)
			return err
		})
		return found
	})
	return u
}

// ask calls the registry, and records a failure. "No such schema" is an answer, not a failure.
func (u *unframer) ask(ctx context.Context, call func() error) {
	if u.err() != nil {
		return
	}
	if err := retry.Calls.Do(ctx, schema.IsOutage, call); err != nil && !schema.IsNotFound(err) {
		u.fail(fmt.Errorf("ask the schema registry: %w", err))
	}
}

func (u *unframer) fail(err error) { u.failure.CompareAndSwap(nil, &err) }

func (u *unframer) err() error {
	if u == nil || u.failure.Load() == nil {
		return nil
	}
	return *u.failure.Load()
}

// record unframes a Kafka record, and marks its value as opaque if no schema reads it.
func (u *unframer) record(c content) content {
	if u == nil || c.value == nil {
		return c
	}
	f, rest, framed := readReference(c)
	if !framed {
		return opaque(c)
	}
	if found := u.lookup(f.ref); found != nil && found.Kind == schema.Protobuf {
		_, length := readIndexes(rest)
		f.indexes, rest = rest[:length], rest[length:]
	}
	body := c
	if !f.inHeader {
		body.value = rest
	} else if len(rest) > 0 {
		return opaque(c)
	}
	if read, ok := u.under(f, body, formBinary); ok {
		return read
	}
	return opaque(c)
}

func opaque(c content) content {
	c.opaque = true
	return c
}

// noted reads a message by the framing that the bridge noted.
func (u *unframer) noted(c content) content {
	if u == nil || c.value == nil {
		return c
	}
	if f, written, ok := readNote(c.note); ok {
		if read, ok := u.under(f, c, written); ok {
			return read
		}
	}
	return opaque(c)
}

// message returns each record that a message may rightly become, at least one. Without a note there is one
// for each version that it fits, newest first: nothing says which was the newest when the bridge framed it.
func (u *unframer) message(m *pubsubpb.PubsubMessage, c content, mark marker) (readings []content) {
	if u == nil || c.value == nil || c.note != "" {
		return []content{u.noted(c)}
	}
	if mark.intact { // it left Kafka by a route without a schema
		if framed := u.record(c); !framed.opaque {
			readings = append(readings, framed)
		}
	}
	forms := []form{formJSON, formPlainJSON}
	if stamp := m.GetAttributes()["googclient_schemaencoding"]; stamp == "BINARY" || stamp == "" && u.settings.Encoding == config.Binary {
		forms = []form{formBinary}
	}
	for _, version := range slices.Backward(u.versions()) {
		f := framing{ref: schema.Ref{ID: version.ID}}
		if u.settings.Framing == config.FramingHeader {
			f = framing{ref: schema.Ref{GUID: version.GUID}, inHeader: true}
		}
		w := schema.Writer{Schema: version.Schema, Message: version.Schema.Message(u.settings.Message)}
		if w.Message != nil {
			f.indexes = writeIndexes(w.Schema.IndexesOf(w.Message))
		} else if w.Schema.Kind == schema.Protobuf {
			continue
		}
		for _, written := range forms {
			if normalized, fits := u.normalize(w, c.value, written); fits {
				readings = append(readings, u.compose(f, w, c, written, normalized))
			}
			if w.Message == nil {
				break // only Protobuf has two forms of JSON
			}
		}
	}
	if len(readings) == 0 {
		return []content{opaque(c)}
	}
	return readings
}

// under reads a body that is said to have a framing.
func (u *unframer) under(f framing, c content, written form) (content, bool) {
	w := schema.Writer{Schema: u.lookup(f.ref)}
	if w.Schema == nil {
		return c, false
	}
	if w.Schema.Kind == schema.Protobuf {
		path, _ := readIndexes(f.indexes)
		w.Message = w.Schema.MessageAt(path)
		if w.Message == nil {
			return c, false
		}
	}
	if u.settings.Encoding == config.Binary {
		return u.compose(f, w, c, written, nil), true
	}
	normalized, fits := u.normalize(w, c.value, written)
	return u.compose(f, w, c, written, normalized), fits
}

func (u *unframer) compose(f framing, w schema.Writer, c content, written form, normalized []byte) content {
	c.framing, c.headers = f.identity(), withoutSchemaID(c.headers)
	if u.settings.Encoding == config.JSON {
		c.value = append([]byte{}, normalized...)
	} else if written != formBinary && w.Schema.Kind != schema.JSONSchema {
		u.fail(errors.New("the topic holds JSON, which the route's schema.encoding: binary cannot compare: set it to json, or choose a later --since"))
	}
	return c
}

// contentValue is a message's data as the first schema that fits reads it.
func (p *pairing) contentValue(m *pubsubpb.PubsubMessage, note string, mark marker) []byte {
	for _, u := range p.unframers {
		if u == nil || u.settings.Encoding != config.JSON {
			continue
		}
		if reading := u.message(m, content{value: valueOf(m), note: note}, mark)[0]; !reading.opaque {
			return reading.value
		}
		if note == "" && len(u.versions()) == 0 {
			u.fail(fmt.Errorf("the registry has no subject %s to read the messages by: set schema.subject", u.subject))
		}
	}
	return m.GetData()
}
