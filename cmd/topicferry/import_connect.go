package main

import (
	"github.com/spf13/cobra"

	"github.com/topicferry/topicferry/internal/assess/importer"
	"github.com/topicferry/topicferry/internal/assess/importer/connect"
	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/ui/terminal"
	"github.com/topicferry/topicferry/internal/ui/units"
)

func newImportConnectCommand(app *app) *cobra.Command {
	var options connect.Options
	cmd := &cobra.Command{
		Use:   "connect FILE...",
		Short: "Print a config that takes over from Google's Pub/Sub connectors",
		Long: `Print a config with a route for each of Google's Pub/Sub sink and source
connectors. A route writes what its connector wrote, and goes on from its group
or subscription. Nothing is contacted or changed.

A FILE is a connector's .properties, JSON from Connect's REST API, or the
worker's .properties, which gives brokers, converters and security. - is
standard input. A file may have 4 MiB. Flags and variables win over the files.

Every property is reported on stderr as translated, not needed, a warning or
refused. If one is refused, no config is printed and the exit code is 2.
Credentials are never printed.`,
		Example: `  topicferry import connect worker.properties sink.properties > topicferry.yaml
  curl 'localhost:8083/connectors?expand=info' | topicferry import connect - --brokers broker-1:9092 --connector orders
  topicferry import connect worker.properties connectors.json --ignore connector.class,key.converter`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(_ *cobra.Command, paths []string) error { return runImportConnect(app, paths, options) },
	}
	connectionFlags(cmd, &options.Connection)
	cmd.Flags().StringArrayVar(&options.Connectors, "connector", nil, "import only the connector called `NAME`; can be repeated")
	cmd.Flags().StringSliceVar(&options.Ignore, "ignore", nil, "do without a `PROPERTY` that is refused, and those under it; can be repeated")
	return cmd
}

func runImportConnect(app *app, paths []string, options connect.Options) error {
	if err := options.Connection.FromEnvironment(); err != nil {
		return err
	}
	options.Secured = importer.LoginInEnvironment()
	files, err := importer.ReadAll(paths, app.stdin)
	if err != nil {
		return err
	}
	result, err := connect.Import(files, options)
	if err != nil {
		return err
	}
	app.show(result, result.Config)
	if !app.wantsJSON() {
		reportConnectImport(app, result)
	}
	if result.Count(connect.Refused) > 0 {
		return silentExit(problem.Invalid)
	}
	return nil
}

// reportConnectImport ends with what matters most, where a terminal leaves it in view.
func reportConnectImport(app *app, result *connect.Result) {
	for _, outcome := range []connect.Outcome{connect.Translated, connect.NotNeeded, connect.Warned, connect.Refused} {
		for _, finding := range result.Findings {
			if finding.Outcome == outcome {
				app.notef("%s\n", terminal.Safe(finding.String()))
			}
		}
	}
	if result.Unexamined > 0 {
		app.notef("Too many properties are unknown, so it left %s more unexamined.\n", units.Number(result.Unexamined))
	}
	if refused := result.Count(connect.Refused); refused > 0 {
		app.notef("No config was printed: %d refused.\n", refused)
		return
	}
	app.notef("Imported %s: %d translated, %d not needed, %s.\nNext: topicferry plan and apply; then stop the connectors, and run.\n",
		units.Count(len(result.Connectors), "connector"), result.Count(connect.Translated), result.Count(connect.NotNeeded),
		units.Count(result.Count(connect.Warned), "warning"))
}
