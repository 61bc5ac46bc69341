package mapping

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
)

const (
	minPubSubNameLength = 3
	maxPubSubNameLength = 255
	// mappedNamePrefix holds a tilde, which Pub/Sub allows and Kafka does not, so no Kafka name looks mapped.
	mappedNamePrefix = "k~"
)

// PubSubName returns name if Pub/Sub allows it as a topic or subscription ID, and otherwise an ID made from it:
// "k~" and the name, with any byte that Kafka forbids written as %XX. A result over 255 characters is cut,
// and ends in "~" and 32 hex digits of the name's SHA-256.
//
// Different names without a tilde, as all Kafka topics are, give different results.
func PubSubName(name string) string {
	if isPubSubName(name) {
		return name
	}
	mapped := []byte(mappedNamePrefix)
	for _, c := range []byte(name) {
		if isKafkaNameByte(c) {
			mapped = append(mapped, c)
		} else {
			mapped = fmt.Appendf(mapped, "%%%02X", c)
		}
	}
	if len(mapped) >= minPubSubNameLength && len(mapped) <= maxPubSubNameLength {
		return string(mapped)
	}
	sum := sha256.Sum256([]byte(name))
	suffix := "~" + hex.EncodeToString(sum[:16])
	return string(mapped[:min(len(mapped), maxPubSubNameLength-len(suffix))]) + suffix
}

func isPubSubName(name string) bool {
	if len(name) < minPubSubNameLength || len(name) > maxPubSubNameLength || !isNameLetter(name[0]) || isGoogleName(name) {
		return false
	}
	for _, c := range []byte(name) {
		if !isKafkaNameByte(c) && c != '~' && c != '+' && c != '%' {
			return false
		}
	}
	return true
}

func isKafkaNameByte(c byte) bool {
	return isNameLetter(c) || '0' <= c && c <= '9' || c == '.' || c == '_' || c == '-'
}

func isNameLetter(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
}
