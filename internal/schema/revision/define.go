package revision

import (
	"bytes"
	"encoding/json"
	"fmt"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/topicferry/topicferry/internal/problem"
)

const (
	maxDefinitionBytes = 300_000
	unbound            = "set schema.bind: false, so that the topic has no schema"
)

// obstacle says why Pub/Sub cannot take a schema, and what to do.
func obstacle(cause, cure string) *problem.Problem {
	return &problem.Problem{Kind: problem.Refused, Cause: cause, Cure: cure}
}

// define writes a schema as one self-contained definition.
func define(w Writer) (*Revision, *problem.Problem) {
	var text string
	switch {
	case w.Avro != nil:
		if w.Avro.Root().Type == "union" {
			return nil, obstacle("is a union of several types, and a Pub/Sub schema has one", unbound)
		}
		var compact bytes.Buffer
		if err := json.Compact(&compact, []byte(w.Avro.String())); err != nil {
			return nil, obstacle("is not plain JSON: "+err.Error(), unbound)
		}
		text = compact.String()
	case w.Message != nil:
		for _, field := range fieldsUnder(withNested(w.Message)...) {
			if field.Kind() == protoreflect.GroupKind {
				return nil, obstacle(fmt.Sprintf("has the group %s, which topicferry cannot carry into a Pub/Sub schema",
					field.FullName()), unbound)
			}
		}
		text = nest(w.Message)
	default:
		return nil, obstacle("is a JSON Schema, and Pub/Sub has only Avro and Protobuf", unbound)
	}
	if len(text) > maxDefinitionBytes {
		return nil, obstacle(fmt.Sprintf("takes %d bytes with its references, and Pub/Sub allows %d",
			len(text), maxDefinitionBytes), unbound)
	}
	defined, err := Parse(&pubsubpb.Schema{Type: w.Type(), Definition: text})
	if err != nil {
		return nil, obstacle("cannot be written as one definition: "+err.Error(), unbound)
	}
	return defined, nil
}
