package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// A release sets these with -ldflags "-X main.version=v1.2.3 -X main.commit=... -X main.date=...".
// Otherwise they come from the information that Go embeds.
var version, commit, date string

// versionInfo is the JSON output of version.
type versionInfo struct {
	Version  string `json:"version"`
	Commit   string `json:"commit,omitempty"`
	Date     string `json:"date,omitempty"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func newVersionCommand(app *app) *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: "  topicferry version\n  topicferry version --output json",
		RunE: func(*cobra.Command, []string) error {
			app.show(currentVersion(), currentVersion().String()+"\n")
			return nil
		},
	}
}

func currentVersion() versionInfo {
	info := versionInfo{Version: version, Commit: commit, Date: date, Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	if build, ok := debug.ReadBuildInfo(); ok {
		info.fillFrom(build)
	}
	info.Version = cmp.Or(info.Version, "devel")
	return info
}

func (v *versionInfo) fillFrom(build *debug.BuildInfo) {
	if build.Main.Version != "(devel)" {
		v.Version = cmp.Or(v.Version, build.Main.Version)
	}
	for _, setting := range build.Settings {
		switch setting.Key {
		case "vcs.revision":
			v.Commit = cmp.Or(v.Commit, setting.Value)
		case "vcs.time":
			v.Date = cmp.Or(v.Date, setting.Value)
		}
	}
}

func (v versionInfo) String() string {
	revision := ""
	if v.Commit != "" {
		revision = fmt.Sprintf("commit %.12s, ", v.Commit)
	}
	return fmt.Sprintf("topicferry %s (%s%s, %s)", v.Version, revision, v.Go, v.Platform)
}
