package schema

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/topicferry/topicferry/internal/auth/token"
)

// Limits of one schema with all that it refers to.
const (
	maxReferences = 500
	maxSchemaText = 4 << 20
)

// A schemaFile is a schema's text under the name that another imports it by.
type schemaFile struct{ name, text string }

// A loader gathers one schema's references, each before those that need it.
type loader struct {
	client *client
	schema *Schema
	files  []schemaFile
	// finished is false for a reference whose own references are being fetched.
	finished map[sr.SchemaReference]bool
}

// kinds has the Kind of each schemaType. The registry leaves that field out for Avro.
var kinds = map[string]Kind{"": Avro, "AVRO": Avro, "PROTOBUF": Protobuf, "JSON": JSONSchema}

func (c *client) load(ctx context.Context, wanted key) (*Schema, error) {
	root, err := c.schema(ctx, wanted)
	if err != nil {
		return nil, err
	}
	s := &Schema{
		Ref: wanted.Ref, Kind: kinds[root.Type],
		Sealed: encrypts(root.Rules.Encoding), encryptsFields: encrypts(root.Rules.Domain),
	}
	l := loader{client: c, schema: s, finished: map[sr.SchemaReference]bool{}}
	switch s.Kind {
	case "":
		return nil, l.unusable("is of the unknown type " + token.OneLine(root.Type))
	case JSONSchema:
		return s, nil
	}
	if err := l.gather(ctx, root, wanted.subject); err != nil {
		return nil, err
	}
	if s.Kind == Avro {
		err = s.parseAvro(root.Text, l.files)
	} else {
		err = s.parseProtobuf(root.Text, l.files)
	}
	if err != nil {
		return nil, l.unusable("does not parse (" + token.OneLine(err.Error()) + ")")
	}
	return s, nil
}

// gather fetches all that parent refers to. subject is the one by which parent was asked for, and gives the context
// of its references. If it names no context, the subject in the registry's answer may.
func (l *loader) gather(ctx context.Context, parent document, subject string) error {
	l.schema.size += len(parent.Text)
	if l.schema.size > maxSchemaText {
		return l.unusable(fmt.Sprintf("is over %d MiB with its references", maxSchemaText>>20))
	}
	for _, reference := range parent.References {
		if contextOf(reference.Subject) == "" { // A reference is in its parent's context unless it names one.
			reference.Subject = cmp.Or(contextOf(subject), contextOf(parent.Subject)) + reference.Subject
		}
		switch finished, seen := l.finished[reference]; {
		case finished:
			continue
		case seen:
			return l.unusable("has references that go round in a circle through subject " + reference.Subject)
		case len(l.finished) == maxReferences:
			return l.unusable(fmt.Sprintf("has over %d references", maxReferences))
		}
		l.finished[reference] = false
		found, err := l.client.version(ctx, reference.Subject, reference.Version)
		if IsNotFound(err) { // A caller would take this error for an unknown ID, and blame the record.
			return l.unusable(fmt.Sprintf("refers to version %d of subject %s, which is gone", reference.Version, reference.Subject))
		} else if err != nil {
			return err
		}
		if err := l.gather(ctx, found, reference.Subject); err != nil {
			return err
		}
		l.finished[reference], l.files = true, append(l.files, schemaFile{reference.Name, found.Text})
	}
	return nil
}

func (l *loader) unusable(why string) error {
	return registryRefusal(fmt.Sprintf("The schema with %s %s.", l.schema.Ref, why),
		"Mend it in the registry, or take schema off the route so that bytes pass untouched.")
}

// contextOf returns the start of a subject that names its context, as in ":.eu:". It is empty if the subject names none.
func contextOf(subject string) string {
	name, qualified := strings.CutPrefix(subject, ":.")
	if !qualified {
		return ""
	}
	name, _, _ = strings.Cut(name, ":")
	return ":." + name + ":"
}
