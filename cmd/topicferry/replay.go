package main

import (
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

// replayFlags are what both kinds of replay take.
type replayFlags struct {
	since  string
	dryRun bool
}

func newReplayCommand(app *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "replay",
		Short: "Send Kafka records to Pub/Sub again, or seek a subscription",
		Long: `Deliver records again. It first shows what it will repeat or purge.

Without --subscription, it reads a range of Kafka and publishes it again, marked ferry_resend,
with the same IDs and ordering keys. The running route is not disturbed. Every subscription on
the topic gets the records. It exits 1 if one could not be sent, and names it.

With --subscription, it seeks that subscription alone, to a time or a snapshot. It takes a
snapshot first, which undoes the seek. A seek that drops unacked messages needs --purge.
Pub/Sub bills a snapshot by its backlog, so a dry run takes none, and cannot count a purge.`,
		Example: `  topicferry replay --route orders --since 2h --until 1h --dry-run
  topicferry replay --route orders --partition 3 --offset 1200-1850 --rate 500
  topicferry replay --subscription orders-billing --since 2026-01-31T09:00:00Z
  topicferry replay --subscription orders-billing --snapshot before-deploy
  topicferry replay --subscription orders-billing --since now --purge`,
	}
	common := new(replayFlags)
	app.addRouteFlag(cmd)
	app.addYesFlag(cmd)
	cmd.Flags().StringVar(&common.since, "since", "", "start at `TIME`: RFC 3339, an age such as 90m or 7d, or now")
	cmd.Flags().BoolVar(&common.dryRun, "dry-run", false, "show what would be repeated or purged, and change nothing")
	resend, seek := addResendFlags(cmd, common), addSeekFlags(cmd, common)
	hintAtFlags(cmd, `--(from|to|start|end|begin|time|after|before)\b`, "choose times with --since and --until, or offsets with --offset 7-20")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := refuseEmptyFlags(cmd, "since", "until", "topic", "offset", "range", "subscription", "snapshot"); err != nil {
			return err
		}
		if seek.Subscription != "" {
			if i := slices.IndexFunc(resendFlagNames, cmd.Flags().Changed); i >= 0 {
				return usageErrorf("--%s is for records in Kafka, and does not go with --subscription", resendFlagNames[i])
			}
			return seek.run(cmd.Context(), app)
		}
		if i := slices.IndexFunc(seekFlagNames, cmd.Flags().Changed); i >= 0 {
			return usageErrorf("--%s needs --subscription", seekFlagNames[i])
		}
		return resend.run(cmd.Context(), app)
	}
	return cmd
}

// parseReplayTime returns the zero time for an empty text.
func parseReplayTime(flag, text string, now time.Time) (time.Time, error) {
	if strings.EqualFold(text, "now") {
		return now, nil
	}
	at, err := parseTimeOrAge(text, now)
	switch {
	case err != nil:
		return at, usageErrorf("--%s %q %w", flag, text, err)
	case flag == "since" && at.After(now):
		return at, usageErrorf("--since is in the future")
	case text != "" && at.Unix() < 0: // the zero time would read as none
		return time.Unix(0, 0), nil
	}
	return at, nil
}
