package workload

import (
	"bytes"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestOnlyAWholeOrderInTheRightFormCounts(t *testing.T) {
	for _, kind := range []sr.SchemaType{sr.TypeAvro, sr.TypeProtobuf} {
		orders, err := NewOrders(t.Context(), kind, 7)
		rig.Must(t, err)
		if size := orders.Size(Framed); size < 950 || size > 1150 {
			t.Errorf("an order in %s takes %d bytes, and not about 1 KiB", kind, size)
		}
		for wanted := range JSON + 1 {
			serialOf := orders.Serials(wanted)
			for form := range JSON + 1 {
				backlog := Backlog{Orders: orders, Form: form}
				value, at := backlog.Value(3)
				for _, serial := range []int{41, 42} {
					backlog.Number(value[at:], serial)
					if got := serialOf(value); form == wanted && got != serial || form != wanted && got != -1 {
						t.Errorf("%s: order %d in form %d counts as %d in form %d", kind, serial, form, got, wanted)
					}
				}
				for _, damaged := range [][]byte{bytes.Replace(value, []byte("SKU"), []byte("SKI"), 1), value[:len(value)-1], value[:at+2], nil} {
					if got := serialOf(damaged); got != -1 {
						t.Errorf("%s: a damaged order counts as %d", kind, got)
					}
				}
			}
		}
	}
}
