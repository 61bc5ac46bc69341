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
