// Package demo runs a short migration on embedded brokers, and checks it.
package demo

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
)

// The demo's resources.
const (
	Topic = "orders"
	// Subscription gets every message, and plays no part in the migration.
	Subscription = "orders-app"
	Project      = sandbox.Project

	group              = "billing"
	groupSubscription  = "orders-billing"
	bridgeSubscription = "orders-ferry"
)

// Servers is the embedded brokers, with one Kafka topic and the config file of its migration.
type Servers struct {
	*sandbox.Sandbox
	ConfigPath, ConfigText string
}

// Start starts the brokers on free loopback ports.
func Start() (*Servers, error) {
	folder, err := os.MkdirTemp("", "topicferry-demo-")
	if err != nil {
		return nil, fmt.Errorf("%w; the demo needs a folder for its config, which TMPDIR can name", err)
	}
	s := &Servers{ConfigPath: filepath.Join(folder, "topicferry.yaml")}
	s.Sandbox, err = sandbox.Start(sandbox.Options{PubSub: pubsubd.Options{Rough: true}})
	if err == nil {
		// An error that varies makes the commands take further snapshots, and the demo a third longer at worst.
		s.PubSub.SetExpiryError(time.Second, time.Second)
		err = s.CreateKafkaTopic(Topic, 4)
	}
	if err == nil {
		err = s.writeConfig("127.0.0.1:0")
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Close stops the brokers and removes the config.
func (s *Servers) Close() {
	if s.Sandbox != nil {
		s.Sandbox.Close()
	}
	_ = os.RemoveAll(filepath.Dir(s.ConfigPath)) // at worst a small temporary file stays
}

func (s *Servers) writeConfig(listen string) error {
	s.ConfigText = fmt.Sprintf(`kafka: {brokers: [%q]}
pubsub: {project: %s}
http: {listen: %q}
routes:
  - name: orders
    direction: both
    kafka: {topic: %s}
    pubsub: {topic: %[4]s, subscription: %s}
    consumers: [{group: %s, subscription: %s}]
`, s.KafkaBrokers()[0], Project, listen, Topic, bridgeSubscription, group, groupSubscription)
	return os.WriteFile(s.ConfigPath, []byte(s.ConfigText), 0o600)
}
