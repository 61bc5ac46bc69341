package revision

import (
	"bytes"
	"encoding/json"
	"fmt"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
)

const (
	maxDefinitionBytes = 300_000
	unbound            = "set schema.bind: false, so that the topic has no schema"
)

// An Obstacle is why Pub/Sub cannot take a schema, and what to do.
type Obstacle struct {
	Cause, Cure string
}

// define writes a schema as one self-contained definition.
func define(w Writer) (*Revision, *Obstacle) {
	var text string
	switch {
	case w.Avro != nil:
		if w.Avro.Root().Type == "union" {
			return nil, &Obstacle{"is a union of several types, and a Pub/Sub schema has one", unbound}
		}
		var compact bytes.Buffer
		if err := json.Compact(&compact, []byte(w.Avro.String())); err != nil {
			return nil, &Obstacle{"is not plain JSON: " + err.Error(), unbound}
		}
		text = compact.String()
	case w.Message != nil:
		if group := firstGroup(w.Message); group != "" {
			return nil, &Obstacle{fmt.Sprintf("has the group %s, which topicferry cannot carry into a Pub/Sub schema", group), unbound}
		}
		text = nest(w.Message)
	default:
		return nil, &Obstacle{"is a JSON Schema, and Pub/Sub has only Avro and Protobuf", unbound}
	}
	if len(text) > maxDefinitionBytes {
		return nil, &Obstacle{fmt.Sprintf("takes %d bytes with its references, and Pub/Sub allows %d", len(text), maxDefinitionBytes), unbound}
	}
	defined, err := Parse(&pubsubpb.Schema{Type: w.Type(), Definition: text})
	if err != nil {
		return nil, &Obstacle{"cannot be written as one definition: " + err.Error(), unbound}
	}
	return defined, nil
}
