package main

import (
	"context"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"sync"

	"github.com/bufbuild/protocompile"
	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"
)

var (
	registryURL = flag.String("registry", "", "a schema registry; with it, values are JSON in Pub/Sub")
	subject     = flag.String("subject", "", "the subject whose latest version frames what goes to Kafka")
)

// A codec converts the values of one schema. Like any bridge that follows a registry, it has no generated types.
type codec struct {
	framing          []byte
	toJSON, toBinary func(dst, value []byte) ([]byte, error)
}

// A registry asks for each schema once.
type registry struct {
	client *sr.Client
	codecs sync.Map // by ID
}

// openRegistry returns nil without -registry.
func openRegistry() (*registry, error) {
	if *registryURL == "" {
		return nil, nil
	}
	client, err := sr.NewClient(sr.URLs(*registryURL))
	return &registry{client: client}, err
}

func (r *registry) codec(ctx context.Context, id int) (*codec, error) {
	if known, ok := r.codecs.Load(id); ok {
		return known.(*codec), nil
	}
	schema, err := r.client.SchemaByID(ctx, id)
	if err != nil {
		return nil, fmt.Errorf("schema %d: %w", id, err)
	}
	c := &codec{framing: binary.BigEndian.AppendUint32([]byte{0}, uint32(id))}
	if schema.Type == sr.TypeAvro {
		err = c.useAvro(schema.Schema)
	} else {
		err = c.useProtobuf(ctx, schema.Schema)
	}
	if err == nil {
		r.codecs.Store(id, c)
	}
	return c, err
}

func (r *registry) latest(ctx context.Context) (*codec, error) {
	version, err := r.client.SchemaByVersion(ctx, *subject, -1)
	if err != nil {
		return nil, fmt.Errorf("subject %s: %w", *subject, err)
	}
	return r.codec(ctx, version.ID)
}

func (r *registry) toJSON(ctx context.Context, value []byte) ([]byte, error) {
	if len(value) < 6 || value[0] != 0 {
		return nil, errors.New("a value is not framed")
	}
	c, err := r.codec(ctx, int(binary.BigEndian.Uint32(value[1:])))
	if err != nil {
		return nil, err
	}
	return c.toJSON(make([]byte, 0, 2*len(value)+256), value[len(c.framing):])
}

func (c *codec) fromJSON(text []byte) ([]byte, error) {
	return c.toBinary(append(make([]byte, 0, len(text)), c.framing...), text)
}

func (c *codec) useAvro(text string) error {
	schema, err := avro.Parse(text)
	c.toJSON = func(dst, body []byte) ([]byte, error) {
		var value any
		if _, err := schema.Decode(body, &value, avro.AliasInput()); err != nil {
			return nil, err
		}
		return schema.AppendEncodeJSON(dst, value, avro.TaggedUnions())
	}
	c.toBinary = func(dst, text []byte) ([]byte, error) {
		var value any
		if err := schema.DecodeJSON(text, &value); err != nil {
			return nil, err
		}
		return schema.AppendEncode(dst, value)
	}
	return err
}

// useProtobuf takes every value for the file's first message.
func (c *codec) useProtobuf(ctx context.Context, text string) error {
	source := protocompile.SourceResolver{Accessor: protocompile.SourceAccessorFromMap(map[string]string{"schema.proto": text})}
	files, err := (&protocompile.Compiler{Resolver: protocompile.WithStandardImports(&source)}).Compile(ctx, "schema.proto")
	if err != nil {
		return err
	}
	// The compiler's own descriptors are slower to ask than the library's.
	file, err := protodesc.NewFile(protodesc.ToFileDescriptorProto(files[0]), protoregistry.GlobalFiles)
	if err != nil {
		return err
	}
	descriptor := file.Messages().Get(0)
	c.framing = append(c.framing, 0)
	c.toJSON = func(dst, body []byte) ([]byte, error) {
		message := dynamicpb.NewMessage(descriptor)
		if err := (proto.UnmarshalOptions{AllowPartial: true, Merge: true}).Unmarshal(body, message); err != nil {
			return nil, err
		}
		return protojson.MarshalOptions{AllowPartial: true}.MarshalAppend(dst, message)
	}
	c.toBinary = func(dst, text []byte) ([]byte, error) {
		message := dynamicpb.NewMessage(descriptor)
		if err := (protojson.UnmarshalOptions{AllowPartial: true}).Unmarshal(text, message); err != nil {
			return nil, err
		}
		return proto.MarshalOptions{AllowPartial: true}.MarshalAppend(dst, message)
	}
	return nil
}
