package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/topicferry/topicferry/internal/migrate/verify"
	"github.com/topicferry/topicferry/internal/problem"
)

// verifyFlags are the flags of verify that need checking.
type verifyFlags struct {
	by, since, until, report string
	timeout, settle          time.Duration
	allowForeign             bool
}

func newVerifyCommand(app *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Compare both sides record by record",
		Long: `Read Kafka and Pub/Sub up to where they end now, and compare every record's key, value,
headers, timestamp and order. It publishes nothing and takes no message from anyone: it
reads the Pub/Sub topic's retention through a scratch subscription, which it deletes again.

It exits 0 if the sides agree, duplicates, resent records and dropped tombstones aside;
1 if they differ, as when a producer has left a one-way route before its groups; and 3 if it
cannot tell, as when a key arrives under two ordering keys.`,
		Example: `  topicferry verify
  topicferry verify --route payments --since 24h --report payments.json
  topicferry verify --route orders --by content --since 1h`,
		Args: cobra.NoArgs,
	}
	routes := app.addRouteFlag(cmd)
	var given verifyFlags
	flags := cmd.Flags()
	flags.StringVar(&given.by, "by", string(verify.ByID), "match records by `id|content`; content is for applications that write to both sides")
	flags.StringVar(&given.since, "since", "", "only records from `TIME` on: RFC 3339, or an age such as 90m or 7d")
	flags.StringVar(&given.until, "until", "", "only records from before `TIME`")
	flags.StringVar(&given.report, "report", "", "also write the result to `FILE` as JSON")
	flags.DurationVar(&given.timeout, "timeout", verify.DefaultTimeout, "once both sides are read, wait this long for records that have not shown up")
	flags.DurationVar(&given.settle, "settle", verify.DefaultSettle, "expect no further copy after this much silence")
	flags.BoolVar(&given.allowForeign, "allow-foreign", false, "accept messages that applications publish straight to a to-pubsub route's topic")
	mustRegister(cmd.RegisterFlagCompletionFunc("by",
		cobra.FixedCompletions([]string{string(verify.ByID), string(verify.ByContent)}, cobra.ShellCompDirectiveNoFileComp)))

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		options, err := given.options(cmd, time.Now())
		if err != nil {
			return err
		}
		cfg, err := routes.load(app)
		if err != nil {
			return err
		}
		options.Routes, options.Log, options.Version = routes.names, app.logger(cfg.Log), currentVersion().String()
		options.Progress = app.stderr.Show(30 * time.Second)
		report, err := verify.Run(cmd.Context(), cfg, options)
		app.stderr.Hide()
		if err != nil {
			return err
		}
		return finishVerify(app, report, given.report)
	}
	return cmd
}

func (f *verifyFlags) options(cmd *cobra.Command, now time.Time) (options verify.Options, err error) {
	options = verify.Options{By: verify.By(f.by), Timeout: f.timeout, Settle: f.settle, AllowForeign: f.allowForeign}
	options.Since, options.Until, err = parseWindow(f.since, f.until, now)
	if err := cmp.Or(refuseEmptyFlags(cmd, "since", "until", "report"), err); err != nil {
		return options, err
	}
	switch {
	case options.By != verify.ByID && options.By != verify.ByContent:
		return options, usageErrorf("--by %q is neither id nor content", f.by)
	case f.timeout <= 0 || f.settle <= 0:
		return options, usageErrorf("--timeout and --settle must be above 0")
	case options.Since.After(now):
		return options, usageErrorf("--since is in the future")
	case f.report != "":
		return options, checkReportPath(f.report)
	}
	return options, nil
}

// checkReportPath finds a mistyped path before a long run, and not after it.
func checkReportPath(path string) error {
	if found, err := os.Stat(path); err == nil && found.IsDir() {
		return usageErrorf("--report %s is a folder", path)
	} else if err == nil {
		return nil
	}
	probe, err := os.CreateTemp(filepath.Dir(path), ".topicferry-")
	if err != nil {
		return usageErrorf("--report %s cannot be written: %w", path, err)
	}
	_ = probe.Close()
	return os.Remove(probe.Name())
}

func finishVerify(app *app, report *verify.Report, path string) error {
	app.show(report, verifyText(report))
	if path != "" {
		if err := saveVerifyReport(report, path); err != nil {
			return err
		}
	}
	switch report.Result {
	case verify.Different:
		return silentExit(problem.Refused)
	case verify.Unknown:
		return silentExit(problem.Unreachable)
	default:
		return nil
	}
}

func saveVerifyReport(report *verify.Report, path string) error {
	encoded, err := json.MarshalIndent(report, "", "  ")
	if err == nil {
		err = os.WriteFile(path, append(encoded, '\n'), 0o666)
	}
	if err != nil {
		return fmt.Errorf("writing the report: %w", err)
	}
	return nil
}
