package main

import (
	"context"
	"fmt"
	"math"

	"github.com/spf13/cobra"

	"github.com/topicferry/topicferry/internal/sandbox"
)

func newSandboxCommand(app *app) *cobra.Command {
	var options sandbox.Standalone
	cmd := &cobra.Command{
		Use:   "sandbox",
		Short: "Serve a local Pub/Sub, and optionally Kafka, to rehearse on",
		Long: `Serve topicferry's own Pub/Sub on 127.0.0.1 until it is stopped. It checks the service's limits,
and is as rough: a new resource is not found at first, an ordered publish request is redelivered
whole, and a snapshot's expiry is not exact. Google's clients reach it through PUBSUB_EMULATOR_HOST.

With --kafka it also serves one Kafka broker, with an empty topic "orders". That makes any other
topic that a producer or an admin client asks for.

Neither has TLS or a login. All data is in memory, and is gone when it stops.`,
		Example: "  topicferry sandbox\n  topicferry sandbox --kafka\n  topicferry sandbox --port 18085 --kafka-port 19092",
	}
	flags := cmd.Flags()
	flags.IntVar(&options.PubSubPort, "port", 8085, "Pub/Sub's `PORT`; 0 picks a free one")
	flags.BoolVar(&options.WithKafka, "kafka", false, "also serve Kafka")
	flags.IntVar(&options.KafkaPort, "kafka-port", 9092, "Kafka's `PORT`, which implies --kafka; 0 picks a free one")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if !flags.Changed("kafka") {
			options.WithKafka = flags.Changed("kafka-port")
		}
		switch {
		case min(options.PubSubPort, options.KafkaPort) < 0 || max(options.PubSubPort, options.KafkaPort) > math.MaxUint16:
			return usageErrorf("--port and --kafka-port must be from 0 to %d", math.MaxUint16)
		case options.WithKafka && options.KafkaPort == options.PubSubPort && options.KafkaPort != 0:
			return usageErrorf("--port and --kafka-port must differ")
		}
		return runSandbox(cmd.Context(), app, options)
	}
	return cmd
}

// sandboxResult is the JSON output of sandbox.
type sandboxResult struct {
	PubSubHost  string `json:"pubsub_emulator_host"`
	Project     string `json:"project"`
	KafkaBroker string `json:"kafka_broker,omitempty"`
}

func runSandbox(ctx context.Context, app *app, options sandbox.Standalone) error {
	box, err := options.Start()
	if err != nil {
		return err
	}
	defer box.Close()
	result := sandboxResult{PubSubHost: box.PubSubAddr(), Project: sandbox.Project}
	if options.WithKafka {
		result.KafkaBroker = box.KafkaBrokers()[0]
	}
	app.show(result, result.text())
	if app.writeErr == nil {
		<-ctx.Done()
	}
	return nil
}

func (r sandboxResult) text() string {
	broker := "BROKER:PORT"
	kafka := "For BROKER:PORT, name a Kafka that you may rehearse on: the commands write to it.\nOr start the sandbox with --kafka."
	if r.KafkaBroker != "" {
		broker = r.KafkaBroker
		kafka = fmt.Sprintf(`Kafka has an empty topic %[2]s, and makes any other that a producer asks for.
Write to it and read it as a group, with your applications or like this:

  echo 'order-1:hello' | kcat -P -b %[1]s -t %[2]s -K:
  kcat -b %[1]s -X auto.offset.reset=earliest -G billing %[2]s`, broker, sandbox.FirstTopic)
	}
	return fmt.Sprintf(`The sandbox is running. Ctrl-C stops it, and drops its data.

Set this wherever you run topicferry or a Pub/Sub client, or they will call Google:

  export PUBSUB_EMULATOR_HOST=%[1]s

Put this in a config:

  kafka: {brokers: [%[3]q]}
  pubsub: {project: %[2]s}

%[4]s

Once the consumers run, init can write the whole config:

  topicferry init --brokers %[3]s --project %[2]s --region us-east1 --direction both
`, r.PubSubHost, r.Project, broker, kafka)
}
