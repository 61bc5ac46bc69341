package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/topicferry/topicferry/bridge"
	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/observe/monitor"
	"github.com/topicferry/topicferry/internal/sandbox/demo"
	"github.com/topicferry/topicferry/internal/ui/terminal"
	"github.com/topicferry/topicferry/internal/ui/units"
)

func newDemoCommand(app *app) *cobra.Command {
	var keep bool
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Play a whole migration on embedded brokers, and check the result",
		Long: `Start a Kafka broker and a Pub/Sub server inside this process, and migrate one topic with the real
commands: apply, run, verify, cutover --wait, status and rollback. Then check what both sides and
the consumer have seen. It needs no Docker, account or network.`,
		Example: "  topicferry demo\n  topicferry demo --keep",
		RunE:    func(cmd *cobra.Command, _ []string) error { return runDemo(cmd.Context(), app, keep) },
	}
	cmd.Flags().BoolVar(&keep, "keep", false, "stay up afterwards, and print the addresses for your own clients and commands")
	return cmd
}

// demoResult is the JSON output of demo.
type demoResult struct {
	demo.Report
	KafkaBroker string `json:"kafka_broker"`
	PubSubHost  string `json:"pubsub_emulator_host"`
	StatusPage  string `json:"status_page"`
	Config      string `json:"config"`
}

func runDemo(ctx context.Context, app *app, keep bool) (err error) {
	servers, err := demo.Start()
	if err != nil {
		return err
	}
	defer servers.Close()
	if err := confineToDemo(servers); err != nil {
		return err
	}
	running := &demoBridge{stop: func() error { return nil }}
	defer func() { err = errors.Join(err, running.stop()) }()
	operator := demo.Operator{
		Command:     runInDemo,
		StartBridge: func() (string, func() health.Status, error) { return running.start(ctx, app, servers.ConfigPath) },
		Show:        func(demo.Line) {},
	}
	if !app.wantsJSON() {
		app.printf("A migration between an embedded Kafka and Pub/Sub, with this config:\n\n%s", indentDemo(servers.ConfigText, "   "))
		operator.Show = func(line demo.Line) { printDemoLine(app, line) }
	}
	report, err := servers.Migrate(ctx, operator)
	if ctx.Err() != nil {
		return errors.New("interrupted")
	} else if err != nil {
		return err
	}

	result := demoResult{report, servers.KafkaBrokers()[0], servers.PubSubAddr(), "http://" + running.address + "/", servers.ConfigPath}
	app.show(result, result.text(keep))
	if !result.OK {
		return errors.New("what arrived differs from what was written")
	}
	if keep && app.writeErr == nil {
		<-ctx.Done()
	}
	return nil
}

// confineToDemo clears the variables that override a config, since they could aim the demo's apply at a real cluster.
func confineToDemo(servers *demo.Servers) error {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(strings.ToUpper(name), "TOPICFERRY_") {
			if err := os.Unsetenv(name); err != nil {
				return err
			}
		}
	}
	return os.Setenv("PUBSUB_EMULATOR_HOST", servers.PubSubAddr())
}

// runInDemo runs a command line as main would, and keeps its progress for the case that it fails.
func runInDemo(ctx context.Context, hear func(line string), args ...string) (string, error) {
	var stdout strings.Builder
	stderr := overheard{hear: hear}
	if code := newApp(strings.NewReader(""), &stdout, &stderr).execute(ctx, args); code != 0 {
		return stdout.String(), fmt.Errorf("%s exited with code %d:\n%s", args[0], code, stderr.text.String())
	}
	return stdout.String(), nil
}

// overheard keeps a command's stderr, which is written in whole lines, and passes each on.
type overheard struct {
	text strings.Builder
	hear func(line string)
}

func (o *overheard) Write(text []byte) (int, error) {
	for line := range strings.Lines(string(text)) {
		o.hear(line)
	}
	return o.text.Write(text)
}

// demoBridge does what the command run does, in the background.
type demoBridge struct {
	address string
	stop    func() error
}

func (d *demoBridge) start(ctx context.Context, app *app, configPath string) (string, func() health.Status, error) {
	cfg, err := config.Load(configPath)
	if err != nil {
		return "", nil, err
	}
	log := app.logger(config.Log{Level: "warn", Format: "text"})
	b, err := bridge.New(ctx, cfg, bridge.Options{Logger: log})
	if err != nil {
		return "", nil, err
	}
	server, err := monitor.Serve(cfg, nil, currentVersion().Version, b.Status, log)
	ctx, cancel := context.WithCancel(ctx)
	ended := make(chan error)
	go func() { ended <- b.Run(ctx) }()
	d.stop = func() error {
		server.Close()
		cancel()
		return <-ended
	}
	if err == nil {
		d.address = server.Addr()
	}
	return d.address, b.Status, err
}

func printDemoLine(app *app, line demo.Line) {
	switch {
	case line.Heading != "":
		app.printf("\n%s\n", line.Heading)
	case line.Command != "":
		app.printf("   $ topicferry %s\n%s", line.Command, indentDemo(line.Output, "     "))
	case line.Text == "":
		app.printf("%s", indentDemo(line.Output, "     "))
	default:
		app.printf("   %s\n", line.Text)
	}
}

// indentDemo drops empty lines, which would look like the breaks between the demo's steps.
func indentDemo(text, indent string) string {
	var indented strings.Builder
	for line := range strings.Lines(text) {
		if strings.TrimSpace(line) != "" {
			indented.WriteString(indent + line)
		}
	}
	return indented.String()
}

func (r demoResult) text(keep bool) string {
	text := fmt.Sprintf("\nWhat arrived, of %s orders written to Kafka and %[1]s to Pub/Sub\n", units.Number(demo.PerSide))
	text += demoSideText("Pub/Sub", r.PubSub, " From Kafka, for example:")
	text += demoSideText("Kafka", r.Kafka, " From Pub/Sub, for example:")
	text += demoSideText("The consumer", r.Consumer, "")
	if !r.OK {
		return text
	}
	text += fmt.Sprintf("\nOK: both sides and the consumer have every order once, unchanged and in key order.\n"+
		"The bridge knew its own %s copies as echoes, and sent none back.\n", units.Number(r.Echoes))
	if keep {
		text += fmt.Sprintf(`
Still running; Ctrl-C stops it. Point your own clients at:

  Kafka        %[1]s, topic %[3]s
  Pub/Sub      PUBSUB_EMULATOR_HOST=%[2]s, project %[4]s, topic %[3]s, subscription %[5]s
  Status page  %[6]s

  echo 'order-1:hello' | kcat -P -b %[1]s -t %[3]s -K:

Or try the commands in another terminal:

  export PUBSUB_EMULATOR_HOST=%[2]s TOPICFERRY_CONFIG=%[7]s
  topicferry status
  topicferry plan
  topicferry verify
  topicferry cutover --group billing
`, r.KafkaBroker, r.PubSubHost, demo.Topic, demo.Project, demo.Subscription, r.StatusPage, terminal.ShellWord(r.Config))
	}
	return text
}

func demoSideText(name string, side demo.Side, examplesFollow string) string {
	text := fmt.Sprintf("   %s has %s: %d missing, %d duplicated or altered, %d out of order.%s\n",
		name, units.Number(side.Arrived), side.Missing, side.Unexpected, side.OutOfOrder, examplesFollow)
	for _, order := range side.Examples {
		value := order.Value
		if order.Tombstone {
			value = "(tombstone)"
		}
		text += fmt.Sprintf("     %s  app=%-6s %s\n", order.Key, order.App, value)
	}
	return text
}
