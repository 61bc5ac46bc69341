package schema

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/mapping"
)

// Frame puts a record that a mapping.Decoder made into the registry's framing. After an error the record is unchanged.
// It waits only for what is not cached, and for a subject's newest versions before it calls a message undecodable.
// Stamp is [mapping.Decoded]'s, or nil.
func (c *Codec) Frame(ctx context.Context, r *kgo.Record, stamp []byte) error {
	if c == nil || r.Value == nil {
		return nil
	}
	return mapping.Reframe(r, func(r *kgo.Record, note []byte) error {
		if note != nil {
			return c.restore(ctx, r, note)
		}
		if r.Partition >= 0 { // It left Kafka by a route without a schema, so it may still be framed.
			_, err := c.Unframe(ctx, r)
			if _, unframed := errors.AsType[*UndecodableError](err); !unframed {
				return err
			}
		}
		return c.framePublished(ctx, r, cmp.Or(string(stamp), string(lastHeader(r, mapping.StampName))))
	})
}

// restore puts back the framing that a note describes.
// It checks the data even where it passes unchanged, since an ID means something in one registry only.
func (c *Codec) restore(ctx context.Context, r *kgo.Record, note []byte) error {
	f, data, ok := parseNote(note)
	if !ok {
		return undecodable("has a ferry_schema attribute that this version of topicferry cannot read")
	}
	found, err := c.registry.lookupFor(ctx, c.key(f.ref), r.Timestamp)
	if err != nil {
		return blameUnknown(err, f.ref)
	}
	w, size, err := found.writer(f.indexes)
	if err != nil {
		return err
	}
	body, err := w.body(r.Value, data, false)
	if err == nil && size != len(f.indexes) {
		err = errors.New("it was written as Protobuf")
	}
	if err != nil {
		return w.misfit(err)
	}
	f.apply(r, body)
	return nil
}

// body returns a message's data as Kafka holds it.
func (w Writer) body(data []byte, from form, exact bool) ([]byte, error) {
	switch {
	case from == formBinary || w.Schema.Kind == JSONSchema:
		return data, w.check(data, exact)
	case w.Schema.Kind == Avro:
		return w.Schema.avro.fromJSON(data)
	}
	return w.protobufFromJSON(data, from)
}

// framePublished frames a message born in Pub/Sub.
func (c *Codec) framePublished(ctx context.Context, r *kgo.Record, stamp string) error {
	if known := c.registry.knownVersions(c.history); known != nil && c.frameUnder(ctx, r, stamp, known) == nil {
		return nil
	}
	versions, err := c.registry.refresh(c.history).wait(ctx)
	if err != nil {
		return err
	}
	return c.frameUnder(ctx, r, stamp, versions)
}

func (c *Codec) frameUnder(ctx context.Context, r *kgo.Record, stamp string, versions []Version) error {
	var newestMisfit error
	for _, v := range slices.Backward(versions) {
		found, err := c.registry.Lookup(ctx, c.history.subject, Ref{ID: v.ID})
		if err != nil {
			return err
		}
		w := Writer{Schema: found, Message: found.Message(c.settings.Message)}
		if found.Kind == Protobuf && w.Message == nil {
			continue
		}
		body, err := c.publishedBody(r, stamp, w)
		if err == nil {
			return c.frameAs(r, body, v, w)
		} else if newestMisfit == nil {
			newestMisfit = &UndecodableError{
				Why:  fmt.Sprintf("decodes under no version of subject %s; under version %d: %v", v.Subject, v.Number, err),
				Cure: "Register the message's schema under the route's subject.",
			}
		}
	}
	if newestMisfit == nil {
		return registryRefusal(fmt.Sprintf("No version of subject %s has the message %q.", c.history.subject, c.settings.Message),
			"Set schema.message to a message's full name, with its package.")
	}
	return newestMisfit
}

// publishedBody returns the data of a message born in Pub/Sub as Kafka holds it.
// The encoding is the one in the attribute that Pub/Sub adds, or else the route's.
func (c *Codec) publishedBody(r *kgo.Record, stamp string, w Writer) ([]byte, error) {
	if stamp == "BINARY" || stamp != "JSON" && c.settings.Encoding == config.Binary {
		return w.body(r.Value, formBinary, true)
	}
	first, second := formJSON, formPlainJSON
	if c.settings.Bind || stamp != "" {
		first, second = second, first
	}
	body, err := w.body(r.Value, first, true)
	if err != nil && w.Schema.Kind == Protobuf {
		return w.body(r.Value, second, true)
	}
	return body, err
}

func (c *Codec) frameAs(r *kgo.Record, body []byte, v Version, w Writer) error {
	if w.Schema.Sealed || w.Schema.encryptsFields {
		return registryRefusal(fmt.Sprintf("A message born in Pub/Sub would get %s, whose rules encrypt, and the bridge does not.", v),
			"Name a subject without encryption rules in schema.subject, or let this publisher write to Kafka.")
	}
	f := framing{ref: Ref{ID: v.ID}}
	if c.settings.Framing == config.FramingHeader {
		if v.GUID == uuid.Nil {
			return registryRefusal(fmt.Sprintf("The schema registry gives no GUID for %s.", v), "Use schema.framing: prefix.")
		}
		f = framing{ref: Ref{GUID: v.GUID}, inHeader: true}
	}
	if w.Message != nil {
		f.indexes = appendIndexes(nil, w.Schema.IndexesOf(w.Message))
	}
	f.apply(r, body)
	return nil
}
