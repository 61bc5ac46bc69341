package main

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/topicferry/topicferry/internal/repair/redrive"
	"github.com/topicferry/topicferry/internal/store/deadletter"
)

var letterReasons = []string{
	string(deadletter.TooLarge), string(deadletter.TooManyHeaders), string(deadletter.Schema),
	string(deadletter.Undecodable), string(deadletter.Refused), string(deadletter.Forwarded),
}

// dlqFilter is the flags that choose letters.
type dlqFilter struct {
	redrive.Filter
	reasons, offsets []string
	since, until     string
	limit            int
}

func addDLQFilter(cmd *cobra.Command) *dlqFilter {
	f := new(dlqFilter)
	flags := cmd.Flags()
	flags.StringSliceVar(&f.IDs, "id", nil, "only the letters with these `IDS`")
	flags.StringSliceVar(&f.reasons, "reason", nil, "only these `REASONS`: "+strings.Join(letterReasons, ", "))
	flags.StringVar(&f.since, "since", "", "only letters made at or after `TIME`: RFC 3339, or an age such as 90m or 7d")
	flags.StringVar(&f.until, "until", "", "only letters made before `TIME`")
	flags.StringSliceVar(&f.Topics, "topic", nil, "only records read from these Kafka `TOPICS`")
	flags.Int32SliceVar(&f.Partitions, "partition", nil, "only records read from these `PARTITIONS`")
	flags.Lookup("partition").DefValue = ""
	flags.StringSliceVar(&f.offsets, "offset", nil, "only records read at these `OFFSETS`: 7, 7-20 or 7-")
	flags.StringSliceVar(&f.Subscriptions, "source-subscription", nil, "only messages read from these `SUBSCRIPTIONS`")
	flags.IntVar(&f.limit, "limit", 100_000, "take at most `N` letters; 0 takes all")
	mustRegister(cmd.RegisterFlagCompletionFunc("reason", cobra.FixedCompletions(letterReasons, cobra.ShellCompDirectiveNoFileComp)))
	return f
}

func (f *dlqFilter) query(now time.Time) (redrive.Query, error) {
	q := redrive.Query{Filter: f.Filter, Limit: f.limit}
	if f.limit < 0 {
		return q, usageErrorf("--limit must not be negative")
	}
	for _, id := range f.IDs {
		if err := checkLetterID(id); err != nil {
			return q, err
		}
	}
	for _, reason := range f.reasons {
		if !slices.Contains(letterReasons, reason) {
			return q, usageErrorf("--reason %q is not one of %s", reason, strings.Join(letterReasons, ", "))
		}
		q.Reasons = append(q.Reasons, deadletter.Reason(reason))
	}
	for _, text := range f.offsets {
		offsets, ok := parseOffsetRange(text)
		if !ok {
			return q, usageErrorf("--offset %q is not an offset or a range, such as 7, 7-20 or 7-", text)
		}
		q.Offsets = append(q.Offsets, offsets)
	}
	var err error
	q.Since, q.Until, err = parseWindow(f.since, f.until, now)
	return q, err
}

// parseWindow reads --since and --until, either of which may be empty.
func parseWindow(sinceText, untilText string, now time.Time) (since, until time.Time, err error) {
	since, sinceErr := parseTimeOrAge(sinceText, now)
	until, untilErr := parseTimeOrAge(untilText, now)
	switch {
	case sinceErr != nil:
		err = usageErrorf("--since %q %w", sinceText, sinceErr)
	case untilErr != nil:
		err = usageErrorf("--until %q %w", untilText, untilErr)
	case !until.IsZero() && !since.Before(until):
		err = usageErrorf("--since must be earlier than --until")
	}
	return since, until, err
}

func refuseEmptyFilters(cmd *cobra.Command) error {
	return refuseEmptyFlags(cmd, "id", "reason", "since", "until", "topic", "offset", "source-subscription")
}

func checkLetterID(id string) error {
	if !deadletter.IsID(id) {
		return usageErrorf("%q is not a letter's ID, which is 16 hexadecimal digits as dlq list prints them", id)
	}
	return nil
}

func parseOffsetRange(text string) (offsets redrive.Range, ok bool) {
	first, last, isRange := strings.Cut(text, "-")
	var firstErr, lastErr error
	offsets.First, firstErr = strconv.ParseInt(first, 10, 64)
	switch {
	case !isRange:
		offsets.Last = offsets.First
	case last == "":
		offsets.Last = math.MaxInt64
	default:
		offsets.Last, lastErr = strconv.ParseInt(last, 10, 64)
	}
	return offsets, firstErr == nil && lastErr == nil && offsets.First <= offsets.Last
}
