package main

import (
	"github.com/spf13/cobra"

	"github.com/topicferry/topicferry/internal/assess/importer"
)

func newImportCommand(app *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import",
		Short: "Print a config made from Kafka Connect or Pub/Sub Lite files",
		Example: `  topicferry import connect worker.properties sink.json > topicferry.yaml
  topicferry import lite topics.json subscriptions.json > topicferry.yaml`,
	}
	cmd.AddCommand(newImportConnectCommand(app), newImportLiteCommand(app))
	return cmd
}

// connectionFlags adds the flags for what an importer's files do not say.
func connectionFlags(cmd *cobra.Command, connection *importer.Connection) {
	flags := cmd.Flags()
	flags.StringSliceVar(&connection.Brokers, "brokers", nil, "Kafka brokers, as `HOST:PORT,...` (TOPICFERRY_KAFKA_BROKERS)")
	flags.StringVar(&connection.PropertiesFile, "properties-file", "",
		"a Kafka client's properties `FILE`, for TLS and SASL (TOPICFERRY_KAFKA_PROPERTIES_FILE)")
	flags.StringVar(&connection.Project, "project", "", "the `ID` of the Google Cloud project (TOPICFERRY_PUBSUB_PROJECT)")
	flags.StringVar(&connection.Endpoint, "endpoint", "", "the Pub/Sub endpoint, as `HOST:PORT` (TOPICFERRY_PUBSUB_ENDPOINT)")
	flags.Func("region", "the `REGION` to publish in, which ordering needs; short for its --endpoint", func(region string) (err error) {
		connection.Endpoint, err = regionalEndpoint(region)
		return err
	})
	cmd.MarkFlagsMutuallyExclusive("endpoint", "region")
}
