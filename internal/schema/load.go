package schema

import (
	"cmp"
	"context"
	"fmt"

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
	ref    Ref
	files  []schemaFile
	size   int
	// finished is false for a reference whose own references are being fetched.
	finished map[sr.SchemaReference]bool
}

func (c *client) load(ctx context.Context, wanted key) (*Schema, error) {
	ref := wanted.Ref
	root, err := c.schema(ctx, wanted)
	if err != nil {
		return nil, err
	}
	s := &Schema{Ref: ref, Sealed: encrypts(root.Rules.Encoding), encryptsFields: encrypts(root.Rules.Domain)}
	l := loader{client: c, ref: ref, finished: map[sr.SchemaReference]bool{}}
	switch root.Type {
	case "", "AVRO":
		s.Kind = Avro
	case "PROTOBUF":
		s.Kind = Protobuf
	case "JSON":
		s.Kind = JSONSchema
		return s, nil
	default:
		return nil, l.unusable("is of the unknown type " + token.OneLine(root.Type))
	}
	if err := l.gather(ctx, root, wanted.subject); err != nil {
		return nil, err
	}
	s.size = l.size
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
	l.size += len(parent.Text)
	if l.size > maxSchemaText {
		return l.unusable(fmt.Sprintf("is over %d MiB with its references", maxSchemaText>>20))
	}
	for _, reference := range parent.References {
		reference.Subject = resolveSubject(cmp.Or(contextOf(subject), parent.Subject), reference.Subject)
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
	return registryRefusal(fmt.Sprintf("The schema with %s %s.", l.ref, why),
		"Mend it in the registry, or take schema off the route so that bytes pass untouched.")
}
