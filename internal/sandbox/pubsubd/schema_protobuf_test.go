package pubsubd

import "testing"

func TestACorruptedMapEntryIsRefused(t *testing.T) {
	definition, err := parseProtobuf(`syntax = "proto3"; message Order { map<string, int32> stock = 1; }`)
	if err != nil {
		t.Fatal(err)
	}
	for data, want := range map[string]bool{"\x0a\x05\x0a\x01a\x10\x01": true, "\x0a\x05\x0a\x01a\x08\x01": false} {
		if definition.acceptsBinary([]byte(data)) != want {
			t.Errorf("%q is accepted: %t", data, !want)
		}
	}
}
