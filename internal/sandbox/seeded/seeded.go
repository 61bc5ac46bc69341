// Package seeded makes property tests repeatable.
package seeded

import (
	"errors"
	"flag"
	"strconv"

	_ "pgregory.net/rapid" // defines the flags
)

// Rapid fixes rapid's seed and number of checks. Call it from a test file's init;
// -rapid.seed and -rapid.checks still override it.
func Rapid(checks int) {
	if err := errors.Join(flag.Set("rapid.seed", "20261225"), flag.Set("rapid.checks", strconv.Itoa(checks)), flag.Set("rapid.nofailfile", "true")); err != nil {
		panic(err)
	}
}
