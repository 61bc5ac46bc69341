package group

import "github.com/twmb/franz-go/pkg/kgo"

// An ownBalancer balances under a name that no other program offers, so the coordinator refuses to put both
// in one group. Otherwise the bridge would quietly split the partitions with, say, a connector that still runs.
type ownBalancer struct{ kgo.GroupBalancer }

// Protocol is the name that Kafka shows for a group of bridges.
const Protocol = "topicferry-sticky"

func (ownBalancer) ProtocolName() string { return Protocol }
