package doctor

import (
	"cmp"
	"errors"

	"github.com/topicferry/topicferry/internal/kafka/topology"
)

// checkKafkaVersion stands apart from the connection, whose failure counts as an outage.
func checkKafkaVersion(f *facts, c *Check) {
	old := cmp.Or(tooOld(f.kafkaErr), tooOld(f.versionErr))
	if !usesKafka(f.cfg) || old == nil && !c.needsKafka(f) {
		return
	}
	c.Checked = 1
	if old != nil {
		c.add(Fail, old.Address, "Upgrade the broker: run refuses it.", "%v", old)
	} else if f.versionErr != nil {
		c.add(Unknown, "Kafka", fixAgain, "could not ask the brokers for their versions: %s", why(f.versionErr))
	}
}

func tooOld(err error) *topology.TooOldError {
	old, _ := errors.AsType[*topology.TooOldError](err)
	return old
}
