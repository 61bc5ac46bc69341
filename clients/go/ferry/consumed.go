package ferry

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

var (
	offsetForm = regexp.MustCompile(`^(k\.[\w-]{8}\.\d+)=(\d{1,18})$`)
	idForm     = regexp.MustCompile(`^[kp]\.[\w-]{8}\.[^=]+$`)
)

// consumed is what a group had consumed in Kafka before its cutover.
type consumed struct {
	// below has the first offset that was not consumed, by what precedes the offset in an ID.
	below map[string]uint64
	ids   map[string]bool
}

func parseConsumed(text string) (consumed, error) {
	c := consumed{below: map[string]uint64{}, ids: map[string]bool{}}
	if strings.TrimSpace(text) == "none" {
		return c, nil
	}
	words, err := splitValues(text)
	for _, word := range words {
		switch offset := offsetForm.FindStringSubmatch(word); {
		case offset != nil:
			c.below[offset[1]], _ = strconv.ParseUint(offset[2], 10, 64) // 18 digits fit
		case idForm.MatchString(word):
			c.ids[word] = true
		default:
			return c, fmt.Errorf("has %q, which this library does not know", word)
		}
	}
	return c, err
}

func (c consumed) has(id string) bool {
	dot := strings.LastIndexByte(id, '.')
	offset, err := strconv.ParseUint(id[dot+1:], 10, 64)
	return c.ids[id] || dot > 0 && err == nil && offset < c.below[id[:dot]]
}
