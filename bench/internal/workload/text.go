package workload

import (
	"fmt"
	"math/rand/v2"
)

// fillText writes an order in JSON, cut off at the value's end. Its names repeat, and its IDs and numbers do not.
func fillText(value []byte) {
	pick := func(words ...string) string { return words[rand.IntN(len(words))] }
	text := fmt.Appendf(value[:0:len(value)],
		`{"order_id":"%016x%016x","customer_id":%d,"created_at":"2026-03-14T09:%02d:%02d.%03dZ","status":%q,"country":%q,"items":[`,
		rand.Uint64(), rand.Uint64(), rand.IntN(1e8), rand.IntN(60), rand.IntN(60), rand.IntN(1000),
		pick("created", "authorized", "captured", "refunded"), pick("DE", "FR", "GB", "JP", "US"))
	for len(text) < len(value) {
		text = fmt.Appendf(text, `{"sku":"%08X","category":%q,"quantity":%d,"unit_price":%d.%02d,"warehouse":"wh-%03d","gift":%t},`,
			rand.Uint32(), pick("books", "clothing", "electronics", "garden", "groceries", "toys"),
			1+rand.IntN(5), rand.IntN(500), rand.IntN(100), rand.IntN(200), rand.IntN(10) == 0)
	}
	copy(value, text)
}
