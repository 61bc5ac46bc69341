package main

import (
	"errors"

	"github.com/topicferry/topicferry/internal/problem"
)

// nothingChanged ends the error of a command that failed before its first change.
const nothingChanged = "Nothing was changed."

// errSilent is the error of a command that has already said all there is to say.
var errSilent = errors.New("see the result")

// silentExit ends a command, whose printed result already explains why, with the exit code of a kind.
func silentExit(kind problem.Kind) error { return problem.Wrap(kind, errSilent) }

// usageErrorf returns an error for bad usage, config or input.
func usageErrorf(format string, args ...any) error {
	return problem.New(problem.Invalid, format, args...)
}

// unreachable marks err as "could not reach, or could not tell". Nil stays nil.
func unreachable(err error) error { return problem.Wrap(problem.Unreachable, err) }

// verdict ends a command whose printed result is its answer: with 1 if it found a fault,
// and otherwise with 3 if there is something that it could not tell.
func verdict(failed, unknown bool) error {
	switch {
	case failed:
		return silentExit(problem.Refused)
	case unknown:
		return silentExit(problem.Unreachable)
	default:
		return nil
	}
}
