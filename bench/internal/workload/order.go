package workload

import (
	"fmt"
	"math/rand/v2"
)

const orderAvro = `{"type":"record","name":"Order","namespace":"shop","fields":[
	{"name":"id","type":"string"},{"name":"customerId","type":"long"},{"name":"createdAt","type":"long"},
	{"name":"status","type":{"type":"enum","name":"Status","symbols":["CREATED","PAID","SHIPPED","REFUNDED"]}},
	{"name":"email","type":"string"},{"name":"currency","type":"string"},{"name":"total","type":"double"},
	{"name":"coupon","type":["null","string"]},{"name":"note","type":["null","string"]},
	{"name":"address","type":{"type":"record","name":"Address","fields":[
		{"name":"name","type":"string"},{"name":"street","type":"string"},{"name":"city","type":"string"},
		{"name":"postcode","type":"string"},{"name":"country","type":"string"}]}},
	{"name":"items","type":{"type":"array","items":{"type":"record","name":"Item","fields":[
		{"name":"sku","type":"string"},{"name":"title","type":"string"},{"name":"category","type":"string"},
		{"name":"quantity","type":"int"},{"name":"price","type":"double"},{"name":"discount","type":["null","int"]},
		{"name":"gift","type":"boolean"}]}}},
	{"name":"tags","type":{"type":"array","items":"string"}}]}`

const orderProtobuf = `syntax = "proto3";
package shop;
message Order {
  string id = 1; int64 customer_id = 2; int64 created_at = 3; Status status = 4;
  string email = 5; string currency = 6; double total = 7; optional string coupon = 8; optional string note = 9;
  Address address = 10; repeated Item items = 11; repeated string tags = 12;
}
enum Status { CREATED = 0; PAID = 1; SHIPPED = 2; REFUNDED = 3; }
message Address { string name = 1; string street = 2; string city = 3; string postcode = 4; string country = 5; }
message Item { string sku = 1; string title = 2; string category = 3; int32 quantity = 4; double price = 5; optional int32 discount = 6; bool gift = 7; }`

type order struct {
	ID         string   `avro:"id" json:"id"`
	CustomerID int64    `avro:"customerId" json:"customerId"`
	CreatedAt  int64    `avro:"createdAt" json:"createdAt"`
	Status     string   `avro:"status" json:"status"`
	Email      string   `avro:"email" json:"email"`
	Currency   string   `avro:"currency" json:"currency"`
	Total      float64  `avro:"total" json:"total"`
	Coupon     *string  `avro:"coupon" json:"coupon"`
	Note       *string  `avro:"note" json:"note"`
	Address    address  `avro:"address" json:"address"`
	Items      []item   `avro:"items" json:"items"`
	Tags       []string `avro:"tags" json:"tags"`
}

type address struct {
	Name     string `avro:"name" json:"name"`
	Street   string `avro:"street" json:"street"`
	City     string `avro:"city" json:"city"`
	Postcode string `avro:"postcode" json:"postcode"`
	Country  string `avro:"country" json:"country"`
}

type item struct {
	SKU      string  `avro:"sku" json:"sku"`
	Title    string  `avro:"title" json:"title"`
	Category string  `avro:"category" json:"category"`
	Quantity int32   `avro:"quantity" json:"quantity"`
	Price    float64 `avro:"price" json:"price"`
	Discount *int32  `avro:"discount" json:"discount"`
	Gift     bool    `avro:"gift" json:"gift"`
}

// newOrder makes the sample of that number, which takes about 1 KiB in binary and has about 90 values.
func newOrder(sample int) order {
	random := rand.New(rand.NewPCG(1, uint64(sample)))
	pick := func(words ...string) string { return words[random.IntN(len(words))] }
	o := order{
		ID: fmt.Sprintf("%s%0*d%0*d", idPrefix, sampleDigits, sample, serialDigits, 0), CustomerID: random.Int64N(1e9),
		CreatedAt: 1_790_000_000_000 + random.Int64N(1e9), Status: pick("CREATED", "PAID", "SHIPPED", "REFUNDED"),
		Email: fmt.Sprintf("customer.%d@example.com", random.IntN(1e6)), Currency: pick("EUR", "GBP", "USD"),
		Address: address{
			Name: pick("Anna Müller", "John Carpenter", "Priya Raman"), Street: fmt.Sprintf("%d %s", random.IntN(300), pick("Station Road", "Lindenallee")),
			City: pick("Manchester", "Köln", "Rotterdam"), Postcode: fmt.Sprint(10000 + random.IntN(90000)), Country: pick("GB", "DE", "NL"),
		},
		Tags: []string{pick("web", "mobile", "store"), pick("first-order", "returning"), pick("express", "standard")},
	}
	if random.IntN(3) == 0 {
		o.Coupon = new(fmt.Sprintf("SPRING-%04d", random.IntN(1e4)))
	}
	if random.IntN(2) == 0 {
		o.Note = new("Please ring twice.\nIf nobody answers, leave it at the \"Corner Shop\".")
	}
	cents := 0
	for range 8 + random.IntN(6) {
		quantity, price := 1+random.IntN(5), 99+random.IntN(30_000)
		one := item{
			SKU: fmt.Sprintf("SKU-%08X", random.Uint32()), Category: pick("home/kitchen", "garden/tools", "sports/outdoor", "office"),
			Title: pick("Stainless steel ", "Recycled cotton ", "Hand-finished oak ") + pick("serving tray", "storage basket", "folding stool") +
				pick(", pack of two", ", extra large", ", midnight blue"),
			Quantity: int32(quantity), Price: float64(price) / 100, Gift: random.IntN(10) == 0,
		}
		if random.IntN(3) == 0 {
			one.Discount = new(5 + random.Int32N(40))
		}
		o.Items, cents = append(o.Items, one), cents+quantity*price
	}
	o.Total = float64(cents) / 100
	return o
}
