package workload

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/internal/schema"
	"github.com/topicferry/topicferry/internal/schema/registrytest"
)

// BenchmarkUnframe is the schema jobs' work on a value, without the rest of the bridge.
func BenchmarkUnframe(b *testing.B) {
	for _, kind := range []sr.SchemaType{sr.TypeAvro, sr.TypeProtobuf} {
		registry := registrytest.New(b)
		orders, err := NewOrders(b.Context(), kind, registry.Add("t-value", OrderSchema(kind)).ID)
		rig.Must(b, err)
		for _, encoding := range []string{"binary", "json"} {
			cfg := rig.Config(b, "schema_registry: {url: "+registry.URL()+"}",
				"routes: [{name: t, direction: to-pubsub, kafka: {topic: t}, pubsub: {topic: ttt}, schema: {encoding: "+encoding+"}}]")
			schemas, err := schema.Open(cfg, nil)
			rig.Must(b, err)
			b.Cleanup(schemas.Close)
			codec := schemas.Codec(cfg.Links(nil)[0])
			_, err = codec.Unframe(b.Context(), &kgo.Record{Value: orders.forms[Framed][0]})
			rig.Must(b, err)
			b.Run(fmt.Sprintf("%s/%s", kind, encoding), func(b *testing.B) {
				b.ReportAllocs()
				var scratch schema.Scratch
				for i, record := 0, new(kgo.Record); b.Loop(); i++ {
					record.Value = orders.forms[Framed][i%samples]
					if _, err := codec.TryUnframe(record, &scratch); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
