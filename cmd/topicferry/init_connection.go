package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strings"

	"github.com/spf13/pflag"

	"github.com/topicferry/topicferry/config"
)

// initConnection is the flags that stand in for a config's connection keys.
type initConnection struct {
	brokers                         []string
	propertiesFile, project, region string
}

func (c *initConnection) addFlags(flags *pflag.FlagSet) {
	flags.StringSliceVar(&c.brokers, "brokers", nil, "Kafka brokers, as `HOST:PORT,...`")
	flags.StringVar(&c.propertiesFile, "properties-file", "", "a Kafka client's properties `FILE`, for brokers, TLS and SASL")
	flags.StringVar(&c.project, "project", "", "the Google Cloud project's `ID`")
	flags.StringVar(&c.region, "region", "", "the `REGION` to publish in, which ordering needs")
}

func (c *initConnection) namesCluster() bool { return len(c.brokers) > 0 || c.propertiesFile != "" }

var regionName = regexp.MustCompile(`^[a-z]+(-[a-z]+)+\d+$`)

func regionalEndpoint(region string) (string, error) {
	if !regionName.MatchString(region) {
		return "", fmt.Errorf("%q is not a region, such as us-east1", region)
	}
	return region + "-pubsub.googleapis.com:443", nil
}

// load returns the config to start from. The flags go in as variables, so they get the same checks and win over the file.
func (c *initConnection) load(path string) (*config.Config, error) {
	endpoint := ""
	if c.region != "" {
		var err error
		endpoint, err = regionalEndpoint(c.region)
		if err != nil {
			return nil, usageErrorf("--region %w", err)
		}
	}
	flagOf := map[string]string{}
	for _, given := range []struct{ flag, variable, value string }{
		{"--brokers", "TOPICFERRY_KAFKA_BROKERS", strings.Join(c.brokers, ",")},
		{"--properties-file", "TOPICFERRY_KAFKA_PROPERTIES_FILE", c.propertiesFile},
		{"--project", "TOPICFERRY_PUBSUB_PROJECT", c.project},
		{"--region", "TOPICFERRY_PUBSUB_ENDPOINT", endpoint},
	} {
		if given.value == "" {
			continue
		}
		// An empty variable counts as none, and setting it worked a moment ago.
		defer func(before string) { _ = os.Setenv(given.variable, before) }(os.Getenv(given.variable))
		if err := os.Setenv(given.variable, given.value); err != nil {
			return nil, usageErrorf("%s: %w", given.flag, err)
		}
		flagOf[given.variable] = given.flag
	}
	// A file's credentials must not go to a cluster that a flag names.
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) || c.namesCluster() {
		path = os.DevNull
	}
	cfg, err := config.Load(path)
	if invalid, ok := errors.AsType[*config.InvalidError](err); ok {
		for i := range invalid.Problems {
			blameFlag(&invalid.Problems[i], flagOf)
		}
	}
	return cfg, err
}

// blameFlag words a problem for someone who has written no file.
func blameFlag(found *config.Diagnostic, flagOf map[string]string) {
	if flag, ok := flagOf[found.Variable]; ok {
		found.Variable = flag
	}
	if found.File != os.DevNull {
		return
	}
	found.File, found.Line = "topicferry init", 0
	switch found.Key {
	case "kafka.brokers":
		found.Cure = "give --brokers, --properties-file, or a --config that has a kafka section"
	case "pubsub.project":
		found.Cure = "name the Google Cloud project with --project; init does not contact it"
	}
}
