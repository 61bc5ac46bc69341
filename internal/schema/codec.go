package schema

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/pubsub/rawproto"
)

// Limits of one value.
const (
	maxDepth = 100
	maxJSON  = rawproto.MaxPublishBytes
)

var (
	errTooDeep     = fmt.Errorf("it nests over %d levels deep", maxDepth)
	errTooMuchJSON = errors.New("as JSON it is over Pub/Sub's limit of 10,000,000 bytes")
	errNotJSON     = errors.New("it is not JSON")
)

// A Codec converts one link's values. It is safe for concurrent use. A nil Codec leaves every record as it is.
type Codec struct {
	registry *Registry
	settings config.RouteSchema
	history  history
}

// Codec returns a link's codec, which is nil if the link has no schema.
func (r *Registry) Codec(link config.Link) *Codec {
	settings := link.Route.Schema
	if r == nil || !settings.Enabled() {
		return nil
	}
	return &Codec{registry: r, settings: settings, history: history{link.Subject(), settings.FirstVersion}}
}

func (c *Codec) key(ref Ref) key { return key{c.history.subject, ref} }

// Unframed is what mapping's AppendUnframed takes. It is zero for a tombstone.
type Unframed struct {
	// Data is the end of the record's value, unless it was Converted.
	Data, Note []byte
	Converted  bool
	Writer     Writer
}

// A Scratch is memory that TryUnframe reuses from one record to the next. Its zero value is ready.
type Scratch struct {
	json, note []byte
	values     []protoValue
}

func (s *Scratch) forJSON(body []byte) []byte {
	return slices.Grow(s.json[:0], min(256+2*len(body), maxJSON))
}

// A MissError says that Fetch must run before a record can be unframed.
type MissError struct {
	ref     Ref
	written time.Time
}

func (e *MissError) Error() string { return "the schema with " + e.ref.String() + " is not at hand" }

// Unframe takes a record's value out of its framing, and checks or converts it.
func (c *Codec) Unframe(ctx context.Context, r *kgo.Record) (Unframed, error) {
	return c.unframe(r, new(Scratch), func(ref Ref) (*Schema, error) { return c.registry.lookupFor(ctx, c.key(ref), r.Timestamp) })
}

// TryUnframe is an Unframe that never waits. It returns a *MissError instead.
// The result is good until scratch is used again.
func (c *Codec) TryUnframe(r *kgo.Record, scratch *Scratch) (Unframed, error) {
	return c.unframe(r, scratch, func(ref Ref) (*Schema, error) {
		found, err := c.registry.cached(c.key(ref), r.Timestamp)
		if found == nil && err == nil {
			err = &MissError{ref, r.Timestamp}
		}
		return found, err
	})
}

// Fetch asks the registry for the schema that TryUnframe missed. If the registry does not know it, Fetch still
// succeeds, and the next TryUnframe reports the record as undecodable.
func (c *Codec) Fetch(ctx context.Context, miss *MissError) error {
	if _, err := c.registry.lookupFor(ctx, c.key(miss.ref), miss.written); !IsNotFound(err) {
		return err
	}
	return nil
}

func (c *Codec) unframe(r *kgo.Record, scratch *Scratch, lookup func(Ref) (*Schema, error)) (Unframed, error) {
	if c == nil || r.Value == nil {
		return Unframed{Data: r.Value}, nil
	}
	f, rest, err := readFraming(r)
	if err != nil {
		return Unframed{}, err
	}
	found, err := lookup(f.ref)
	if err != nil {
		return Unframed{}, blameUnknown(err, f.ref)
	}
	w, size, err := found.writer(rest)
	if err != nil {
		return Unframed{}, err
	}
	if size > 0 {
		f.indexes = rest[:size]
	}
	data := rest[size:]
	if f.inHeader {
		if len(data) > 0 {
			return Unframed{}, undecodable("has a %s header with bytes left over", idHeader)
		}
		data = r.Value
	}
	target := c.formOf(found)
	converted := target == formJSON || target == formPlainJSON
	switch {
	case found.Sealed && target != formBinary:
		return Unframed{}, registryRefusal(
			fmt.Sprintf("The schema with %s has a rule that encrypts whole values, so they cannot be made JSON.", f.ref),
			"Use schema.encoding: binary and schema.bind: false.")
	case !converted:
		err = w.check(data, false)
	case found.Kind == Avro:
		data, err = found.avro.toJSON(data, scratch)
	default:
		data, err = w.protobufToJSON(data, target, scratch)
	}
	if err != nil {
		return Unframed{}, w.misfit(err)
	}
	scratch.note = f.appendNote(scratch.note[:0], target)
	return Unframed{Data: data, Note: scratch.note, Converted: converted, Writer: w}, nil
}

func (c *Codec) formOf(s *Schema) form {
	switch {
	case s.Kind == JSONSchema && !s.Sealed:
		return formJSONSchema
	case c.settings.Encoding == config.Binary:
		return formBinary
	case s.Kind == Protobuf && c.settings.Bind:
		return formPlainJSON
	}
	return formJSON
}

// blameUnknown makes an ID that the registry denies knowing the fault of the record that bears it.
func blameUnknown(err error, ref Ref) error {
	switch {
	case !IsNotFound(err):
		return err
	case ref == Ref{}:
		return undecodable("names the schema ID 0, which the registry does not have; Apicurio's 8-byte IDs start that way, so %s", apicurioCure)
	}
	return undecodable("names the schema %s, which the registry does not have", ref)
}

// writer reads the message indexes if the schema's kind has them, and returns their size.
func (s *Schema) writer(indexes []byte) (w Writer, size int, err error) {
	w.Schema = s
	if s.Kind != Protobuf {
		return w, 0, nil
	}
	path, size := readIndexes(make([]int, 0, 4), indexes)
	w.Message = s.MessageAt(path)
	if w.Message == nil {
		return w, 0, undecodable("has message indexes that lead to no message of the schema with %s", s.Ref)
	}
	return w, size, nil
}

// check reports why a body does not decode. Exact also refuses the Protobuf fields that the schema does not have.
func (w Writer) check(body []byte, exact bool) error {
	switch s := w.Schema; {
	case s.Sealed:
	case s.Kind == Avro:
		return s.avro.check(body)
	case s.Kind == Protobuf:
		return (&protobufScan{types: s.canonical, exact: exact}).message(s.canonical.messages[w.Message.FullName()], body, 1)
	case !json.Valid(body):
		return errNotJSON
	}
	return nil
}

func (w Writer) misfit(why error) error {
	return undecodable("does not decode under the %s schema with %s: %v", w.Schema.Kind, w.Schema.Ref, why)
}
