// Package workload describes the benchmark's records and counts their arrivals.
package workload

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
)

// Every record has this one header, or attribute.
const (
	HeaderName  = "trace-id"
	HeaderValue = "4bf92f3577b34da6"
)

const (
	// KeySize is the length of every key, so that a key can be overwritten in an encoded record.
	KeySize = len(keyPrefix) + 10
	// serialSize is the length of the serial number that starts every value.
	serialSize = 8

	keyPrefix = "key-"
)

// Backlog is the content of one topic or subscription. Its records are numbered, and dealt to the partitions in turn.
type Backlog struct {
	Records    int
	Partitions int
	ValueSize  int
	// Keys is a multiple of Partitions, so that a key stays in one partition. Zero makes every key distinct.
	Keys int
	// HotPartition gives all of partition 0 one key.
	HotPartition bool
	// Compressible makes values that shrink about 20 to 1. Otherwise they are random.
	Compressible bool
	// Text makes values of JSON, which shrink about 4 to 1, and has Kafka's batches compressed.
	Text bool
	// Orders, if set, are the values, in Form. ValueSize is then their mean size.
	Orders *Orders
	Form   Form
}

// InPartition is how many records the partition holds.
func (b Backlog) InPartition(partition int) int {
	return (b.Records - partition + b.Partitions - 1) / b.Partitions
}

// IsHot reports whether the record has the hot partition's key.
func (b Backlog) IsHot(serial int) bool {
	return b.HotPartition && serial%b.Partitions == 0
}

// PutKey writes the record's key into dst[:KeySize].
func (b Backlog) PutKey(dst []byte, serial int) {
	switch {
	case b.IsHot(serial):
		serial = 0
	case b.Keys > 0:
		serial %= b.Keys
	}
	PutDigits(dst[copy(dst, keyPrefix):KeySize], serial)
}

// FillValue overwrites value with fresh content, to be numbered with PutSerial.
func (b Backlog) FillValue(value []byte) {
	if b.Text {
		fillText(value)
		return
	}
	random := len(value)
	if b.Compressible {
		random = random * 10 / 197 // the serial takes up some of it, and the key and framing add a little
	}
	clear(value)
	_, _ = rand.Read(value[:random]) // it never fails
}

// Value makes one of the values that the backlog goes round, and says where Number must write in it.
func (b Backlog) Value(i int) (value []byte, serialAt int) {
	if b.Orders == nil {
		value = make([]byte, b.ValueSize)
		b.FillValue(value)
		return value, 0
	}
	value = bytes.Clone(b.Orders.forms[b.Form][i%samples])
	_, serialAt = findID(value)
	return value, serialAt
}

// Number writes a serial number at its place in a Value.
func (b Backlog) Number(place []byte, serial int) {
	if b.Orders == nil {
		PutSerial(place, serial)
	} else {
		PutDigits(place[:serialDigits], serial)
	}
}

// PutSerial numbers a value.
func PutSerial(value []byte, serial int) {
	binary.BigEndian.PutUint64(value, uint64(serial))
}

// Serial is a value's number, or -1 if it is too short to have one.
func Serial(value []byte) int {
	if len(value) < serialSize {
		return -1
	}
	return int(binary.BigEndian.Uint64(value))
}

// Digits is the inverse of PutDigits. It gives -1 for anything but digits.
func Digits(text []byte) (n int) {
	for _, digit := range text {
		if digit < '0' || digit > '9' {
			return -1
		}
		n = n*10 + int(digit-'0')
	}
	return n
}

// PutDigits fills dst with n in decimal, padded with zeros.
func PutDigits(dst []byte, n int) {
	for i := len(dst) - 1; i >= 0; i-- {
		dst[i] = '0' + byte(n%10)
		n /= 10
	}
}
