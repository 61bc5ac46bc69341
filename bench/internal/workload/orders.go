package workload

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/bufbuild/protocompile"
	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
)

// An order's ID is idPrefix, the number of its sample, and its serial number. It reads the same in every form.
const (
	idPrefix     = "order-"
	sampleDigits = 3
	serialDigits = 10
	samples      = 128
)

// Form is how an order is written.
type Form int

const (
	// Framed is binary in Confluent's framing, as Kafka holds it.
	Framed Form = iota
	// Binary is the same without the framing.
	Binary
	// JSON is Avro's or Protobuf's JSON encoding.
	JSON
)

// Orders are sample values of one schema, in every form. Only the libraries write and read them.
type Orders struct {
	library library
	framing []byte
	forms   [JSON + 1][samples][]byte
}

type library interface {
	encode(order) (body, text []byte, err error)
	// reencode decodes a value, and returns its binary as encode would write it.
	reencode(value []byte, isJSON bool) ([]byte, error)
}

// OrderSchema is what a registry must hold for orders of that type.
func OrderSchema(kind sr.SchemaType) sr.Schema {
	if kind == sr.TypeAvro {
		return sr.Schema{Type: kind, Schema: orderAvro}
	}
	return sr.Schema{Type: kind, Schema: orderProtobuf}
}

// NewOrders takes the ID that the registry has given to OrderSchema.
func NewOrders(ctx context.Context, kind sr.SchemaType, id int) (*Orders, error) {
	o := &Orders{library: avroLibrary{avro.MustParse(orderAvro)}, framing: binary.BigEndian.AppendUint32([]byte{0}, uint32(id))}
	if kind == sr.TypeProtobuf {
		source := protocompile.SourceResolver{Accessor: protocompile.SourceAccessorFromMap(map[string]string{"order.proto": orderProtobuf})}
		files, err := (&protocompile.Compiler{Resolver: &source}).Compile(ctx, "order.proto")
		if err != nil {
			return nil, err
		}
		o.library, o.framing = protobufLibrary{files[0].Messages().Get(0)}, append(o.framing, 0)
	}
	for i := range samples {
		body, text, err := o.library.encode(newOrder(i))
		if err != nil {
			return nil, err
		}
		o.forms[Framed][i], o.forms[Binary][i], o.forms[JSON][i] = slices.Concat(o.framing, body), body, text
	}
	return o, nil
}

// Size is the mean size of an order.
func (o *Orders) Size(form Form) int { return len(bytes.Join(o.forms[form][:], nil)) / samples }

// findID returns an order's sample and where its serial number is. The sample is -1 if the value has no such ID.
func findID(value []byte) (sample, serialAt int) {
	at := bytes.Index(value, []byte(idPrefix))
	serialAt = at + len(idPrefix) + sampleDigits
	if at < 0 || serialAt+serialDigits > len(value) {
		return -1, 0
	}
	return Digits(value[serialAt-sampleDigits : serialAt]), serialAt
}

// sameButForSerial compares a value with one whose serial number is zero.
func sameButForSerial(value, blank []byte, serialAt int) bool {
	end := serialAt + serialDigits
	return len(value) == len(blank) && bytes.Equal(value[:serialAt], blank[:serialAt]) && bytes.Equal(value[end:], blank[end:])
}

// Serials returns a function like Serial, which gives -1 for anything but a whole order in that form. It is safe for
// concurrent use. It decodes a sample's first copy and compares the later ones with that, so it costs a server little.
func (o *Orders) Serials(form Form) func(value []byte) int {
	var checked [samples]atomic.Pointer[[]byte]
	return func(value []byte) int {
		sample, at := findID(value)
		if sample < 0 || sample >= samples {
			return -1
		}
		if known := checked[sample].Load(); known == nil || !sameButForSerial(value, *known, at) {
			blank := bytes.Clone(value)
			PutDigits(blank[at:][:serialDigits], 0)
			if !o.isSample(blank, form, sample) {
				return -1
			}
			checked[sample].Store(&blank)
		}
		return Digits(value[at:][:serialDigits])
	}
}

func (o *Orders) isSample(value []byte, form Form, sample int) bool {
	framed := true
	if form == Framed {
		value, framed = bytes.CutPrefix(value, o.framing)
	}
	body, err := o.library.reencode(value, form == JSON)
	return framed && err == nil && bytes.Equal(body, o.forms[Binary][sample])
}

type avroLibrary struct{ schema *avro.Schema }

func (l avroLibrary) encode(o order) (body, text []byte, err error) {
	body, err = l.schema.Encode(&o)
	if err != nil {
		return nil, nil, err
	}
	text, err = l.schema.EncodeJSON(&o, avro.TaggedUnions())
	return body, text, err
}

func (l avroLibrary) reencode(value []byte, isJSON bool) (body []byte, err error) {
	var o order
	var rest []byte
	if isJSON {
		err = l.schema.DecodeJSON(value, &o, avro.TaggedUnions(), avro.RejectUnknownKeys())
	} else {
		rest, err = l.schema.Decode(value, &o)
	}
	if err != nil || len(rest) > 0 {
		return nil, errors.Join(err, errors.New("it is not one order"))
	}
	return l.schema.Encode(&o)
}

type protobufLibrary struct {
	message protoreflect.MessageDescriptor
}

func (l protobufLibrary) encode(o order) (body, text []byte, err error) {
	loose, err := json.Marshal(o)
	if err != nil {
		return nil, nil, err
	}
	message := dynamicpb.NewMessage(l.message)
	if err := protojson.Unmarshal(loose, message); err != nil {
		return nil, nil, err
	}
	body, err = proto.MarshalOptions{Deterministic: true}.Marshal(message)
	if err != nil {
		return nil, nil, err
	}
	text, err = protojson.Marshal(message)
	return body, text, err
}

func (l protobufLibrary) reencode(value []byte, isJSON bool) ([]byte, error) {
	message, decode := dynamicpb.NewMessage(l.message), proto.Unmarshal
	if isJSON {
		decode = protojson.Unmarshal
	}
	if err := decode(value, message); err != nil {
		return nil, err
	}
	return proto.MarshalOptions{Deterministic: true}.Marshal(message)
}
