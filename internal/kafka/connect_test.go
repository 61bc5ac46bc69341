package kafka

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/auth/certstore/certtest"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestAClientWithoutBrokersNamesTheKey(t *testing.T) {
	dialer, err := NewDialer(config.Kafka{}, nil)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := dialer.Client(); err == nil || !strings.Contains(err.Error(), "kafka.brokers") {
		t.Errorf("got %v", err)
	}
}

func TestClientID(t *testing.T) {
	cluster := rig.Cluster(t)
	file := certtest.File(t, "client.id=billing,warpstream_az=us-east1-b")
	for keys, want := range map[string]string{
		"":                         "topicferry",
		"client_id: ferry":         "ferry",
		"properties_file: " + file: "billing,warpstream_az=us-east1-b",
		"client_id: ferry, properties_file: " + file: "ferry",
	} {
		client, err := connect(t, cluster, "%s", keys).Client()
		if err != nil {
			t.Fatal(err)
		}
		if got := client.OptValue(kgo.ClientID); got != want {
			t.Errorf("%s: the ID is %v", keys, got)
		}
		client.Close()
	}
}

func TestRack(t *testing.T) {
	cluster := rig.Cluster(t)
	file := func(line string) string { return "properties_file: " + certtest.File(t, line) }
	for keys, want := range map[string]string{
		"":                                  "",
		"rack: a":                           "a",
		file("client.rack=b "):              "b",
		"rack: a, " + file("client.rack=b"): "a",
		file("client.rack=${ZONE}"):         "",
		file("client.rack=$(ZONE)"):         "",
		file("consumer.client.rack=b"):      "",
	} {
		if got := connect(t, cluster, "%s", keys).Rack(); got != want {
			t.Errorf("%s: the rack is %q", keys, got)
		}
	}
	const yaml = "{kafka: {brokers: ['a:1'], rack: '$(ZONE)'}, pubsub: {project: p}}"
	if _, err := config.Parse("config", []byte(yaml)); err == nil || !strings.Contains(err.Error(), "broker.rack") {
		t.Errorf("got %v", err)
	}
}
