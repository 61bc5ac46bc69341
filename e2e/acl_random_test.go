package e2e

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// Names are prefixes of one another, and a group is named like a topic. eve has no identity, and cat and dan share one.
var (
	aclTopics     = []string{"pay", "pay.eu", "payroll", "ship.eu", "stock", "inbox", "unrouted"}
	aclGroups     = []string{"pay", "pay team, (eu)", "audit"}
	aclIdentities = map[string][]string{"user:ann@example.com": {"ann"}, "user:bob@example.com": {"bob"}, "user:pair@example.com": {"cat", "dan"}}
)

const randomACLConfig = `
kafka: {%s}
principals:
  - {kafka: "User:ann", iam: "user:ann@example.com"}
  - {kafka: "User:bob", iam: "user:bob@example.com"}
  - {kafka: "User:cat", iam: "user:pair@example.com"}
  - {kafka: "User:dan", iam: "user:pair@example.com"}
routes:
  - name: pay
    direction: to-pubsub
    kafka: {topic_pattern: 'pay(\..*)?'}
    consumers: [{group: pay, subscription: "{topic}-pay"}, {group: "pay team, (eu)", subscription: "{topic}-team"}]
  - {name: payroll, direction: both, kafka: {topic: payroll}, pubsub: {topic: payroll, subscription: payroll-ferry}}
  - {name: merged, direction: to-pubsub, kafka: {topics: [ship.eu, stock]}, pubsub: {topic: ship}, consumers: [{group: audit, subscription: ship-audit}]}
  - {name: back, direction: to-kafka, kafka: {topic: inbox}, pubsub: {topic: inbox, subscription: inbox-ferry}, consumers: [{group: pay, subscription: inbox-pay}]}
`

// What the config's Pub/Sub resources stand for in Kafka, written out so that the test shares no logic with the product.
var (
	aclPublishing = map[string][]string{
		"pay": {"pay"}, "pay.eu": {"pay.eu"}, "payroll": {"payroll"}, "ship": {"ship.eu", "stock"}, "inbox": {"inbox"},
	}
	aclSubscribing = map[string]struct {
		group  string
		topics []string
	}{
		"pay-pay": {"pay", []string{"pay"}}, "pay-team": {"pay team, (eu)", []string{"pay"}},
		"pay.eu-pay": {"pay", []string{"pay.eu"}}, "pay.eu-team": {"pay team, (eu)", []string{"pay.eu"}},
		"ship-audit": {"audit", []string{"ship.eu", "stock"}}, "inbox-pay": {"pay", []string{"inbox"}},
	}
)

type iamBinding struct{ Resource, Role, Member string }

type aclTranslation struct {
	Bindings []iamBinding
	Unmapped []struct{ Reason string }
}

func (c guardedCluster) testRandomACLs(t *testing.T, sets int) {
	r := c.runner(t)
	for _, topic := range aclTopics {
		r.CreateKafkaTopic(topic, 1)
	}
	config, witness := r.Config(randomACLConfig, saslSettings("admin")), newACLWitness(t, r)
	given := map[iamBinding]int{}
	for seed := range sets {
		acls := randomACLs(uint64(seed))
		replaceACLs(t, r, acls)
		want := justifiedBindings(witness)
		got, live := aclJSON[aclTranslation](t, r, "--config", config)
		for _, binding := range got.Bindings {
			given[binding]++
			if !want[binding] {
				t.Errorf("the broker's answers do not justify %v", binding)
			}
			delete(want, binding)
		}
		if len(want) > 0 {
			t.Errorf("the broker's answers also justify %v", slices.Collect(maps.Keys(want)))
		}
		if c.apache && seed%20 == 0 {
			saved := filepath.Join(t.TempDir(), "acls.txt")
			listing := adminShell(t, `kafka-acls.sh --bootstrap-server `+c.address+` "$@" --list`)
			rig.Must(t, os.WriteFile(saved, []byte(listing), 0o600))
			if _, fromFile := aclJSON[aclTranslation](t, r, "--config", config, "--from", saved, "--list-topics"); fromFile != live {
				t.Errorf("the listing\n%s\ngives\n%s", listing, fromFile)
			}
		}
		if t.Failed() {
			t.Fatalf("seed %d has the ACLs %+v, and acl prints\n%s", seed, acls, live)
		}
	}
	// Sets that gave nothing, or everything, would prove little.
	possible := len(aclIdentities) * (len(aclPublishing) + len(aclSubscribing))
	if counts := slices.Collect(maps.Values(given)); len(given) < possible*2/3 || slices.Max(counts) == sets {
		t.Errorf("%d of %d possible bindings were ever given: %v", len(given), possible, given)
	}
	t.Logf("%d sets gave %v", sets, slices.Sorted(maps.Values(given)))
}

func justifiedBindings(witness *aclWitness) map[iamBinding]bool {
	justified := map[iamBinding]bool{}
	for member, users := range aclIdentities {
		refused := witness.refusals(users)
		for topic, sources := range aclPublishing {
			if !slices.ContainsFunc(sources, func(source string) bool { return refused[attempt{"produce", source, ""}] }) {
				justified[iamBinding{sandbox.TopicName(topic), "roles/pubsub.publisher", member}] = true
			}
		}
		for subscription, reads := range aclSubscribing {
			if !slices.ContainsFunc(reads.topics, func(topic string) bool {
				return refused[attempt{"fetch", topic, ""}] || refused[attempt{"commit", topic, reads.group}]
			}) {
				justified[iamBinding{sandbox.SubscriptionName(subscription), "roles/pubsub.subscriber", member}] = true
			}
		}
	}
	return justified
}

func drawFrom[Choice any](random *rand.Rand, choices ...Choice) Choice {
	return choices[random.IntN(len(choices))]
}

// randomACLs returns distinct ACLs, weighted so that about a third of the possible bindings are due.
func randomACLs(seed uint64) (acls []kafkaACL) {
	random := rand.New(rand.NewPCG(seed, 6))
	for range 20 + random.IntN(70) {
		a := kafkaACL{
			principal: "User:" + drawFrom(random, "ann", "ann", "bob", "bob", "cat", "dan", "*", "*", "eve", "Ann", "ANONYMOUS"),
			host:      drawFrom(random, "*", "*", "*", "*", "*", "*", witnessHosts[0], witnessHosts[1]),
			resource:  drawFrom(random, kmsg.ACLResourceTypeTopic, kmsg.ACLResourceTypeTopic, kmsg.ACLResourceTypeGroup),
			pattern:   drawFrom(random, kmsg.ACLResourcePatternTypeLiteral, kmsg.ACLResourcePatternTypePrefixed),
			operation: drawFrom(random, kmsg.ACLOperationRead, kmsg.ACLOperationRead, kmsg.ACLOperationWrite, kmsg.ACLOperationAll, kmsg.ACLOperationAll,
				kmsg.ACLOperationDescribe, drawFrom(random, kmsg.ACLOperationDelete, kmsg.ACLOperationAlter, kmsg.ACLOperationAlterConfigs)),
			permission: kmsg.ACLPermissionTypeAllow,
		}
		if random.IntN(7) == 0 {
			a.permission = kmsg.ACLPermissionTypeDeny
		}
		a.name = drawFrom(random, aclTopics...)
		if a.resource == kmsg.ACLResourceTypeGroup {
			a.name = drawFrom(random, aclGroups...)
		}
		switch kind := random.IntN(20); {
		case kind == 0:
			a.resource, a.name, a.pattern = kmsg.ACLResourceTypeCluster, "kafka-cluster", kmsg.ACLResourcePatternTypeLiteral
		case kind == 1:
			a.resource = kmsg.ACLResourceTypeTransactionalId
		case kind == 2:
			a.name = a.name[:3] + "*" // no glob
		case kind < 7:
			a.name = "*" // as a prefix, no wildcard
		case a.pattern == kmsg.ACLResourcePatternTypePrefixed:
			a.name = a.name[:1+random.IntN(len(a.name))]
		}
		if !slices.Contains(acls, a) {
			acls = append(acls, a)
		}
	}
	return acls
}

func (a kafkaACL) String() string {
	return fmt.Sprintf("\n%s %s %s on %s %s %q from %s", a.permission, a.principal, a.operation, a.pattern, a.resource, a.name, a.host)
}
