package e2e

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"cloud.google.com/go/pubsub/v2"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/e2e/internal/harness"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

const bridgeMember = "serviceAccount:bridge@sandbox.iam.gserviceaccount.com"

// A printedRight is one entry of acl --bridge, of either side.
type printedRight struct {
	Operation      kmsg.ACLOperation
	ResourceType   kmsg.ACLResourceType `json:"resource_type"`
	Name           string               `json:"resource_name"`
	Resource, Role string
	Optional       bool
	Purpose        string
}

// A rightsTrial has work for a bridge in each direction, and a bad record for each kind of dead-letter topic.
type rightsTrial struct {
	*harness.Runner
	t      *testing.T
	apache bool
	// name starts each of its Kafka topics.
	name, config string
	rights       []printedRight
	kafkaGranted int
}

func (c guardedCluster) newRightsTrial(t *testing.T, name string) *rightsTrial {
	t.Helper()
	r := &rightsTrial{Runner: c.runner(t), t: t, apache: c.apache, name: name}
	r.CreateKafkaTopic(name+"pair", 1)
	r.CreateKafkaTopic(name+"dead", 1)
	r.CreateKafkaTopic(name+"back", 1, "max.message.bytes=2000")
	r.CreateKafkaTopic(name+"state", 1, "cleanup.policy=compact")
	r.PubSubTopic("pair", "pair-ferry", "pair-app")
	r.PubSubTopic("back", "back-ferry")
	r.PubSubTopic("dead", "dead")
	r.config = r.Config(`
kafka: {%[2]s, state_topic: %[1]sstate, refresh_interval: 200ms}
defaults: {retry: {initial_backoff: 20ms, max_backoff: 200ms}}
routes:
  - name: pair
    direction: both
    kafka: {topic: %[1]spair}
    pubsub: {topic: pair, subscription: pair-ferry}
    dead_letter: {kafka_topic: %[1]sdead, max_attempts: 1}
    consumers: [{group: app, subscription: pair-app}]
  - {name: back, direction: to-kafka, kafka: {topic: %[1]sback}, pubsub: {subscription: back-ferry}, dead_letter: {pubsub_topic: dead}}
`, name, saslSettings("bridge"))
	printed, _ := aclJSON[struct{ Kafka, PubSub []printedRight }](t, r.Runner, "--bridge", "--config", r.config)
	r.rights = append(printed.Kafka, printed.PubSub...)

	r.Server.RefuseMessages(func(_ string, message *pubsubpb.PubsubMessage) bool { return string(message.GetData()) == "bad" })
	r.Produce(&kgo.Record{Topic: name + "pair", Value: []byte("good")}, &kgo.Record{Topic: name + "pair", Value: []byte("bad")})
	r.Publish("pair", &pubsub.Message{Data: []byte("good")})
	r.Publish("back", &pubsub.Message{Data: []byte("good")}, &pubsub.Message{Data: make([]byte, 5000)})
	return r
}

func (r *rightsTrial) required() []printedRight {
	return slices.DeleteFunc(slices.Clone(r.rights), func(right printedRight) bool { return right.Optional })
}

func (r *rightsTrial) grant(rights ...printedRight) {
	r.t.Helper()
	var acls []kafkaACL
	for _, right := range rights {
		if right.Role == "" {
			acls = append(acls, kafkaACL{
				"User:bridge", "*", right.Name, right.ResourceType, kmsg.ACLResourcePatternTypeLiteral, right.Operation, kmsg.ACLPermissionTypeAllow,
			})
		} else if err := r.Server.Grant(right.Resource, right.Role, bridgeMember); err != nil {
			r.t.Fatal(err)
		}
	}
	createACLs(r.t, r.Runner, acls)
	r.kafkaGranted += len(acls)
	awaitACLs(r.t, r.Runner, r.name, r.kafkaGranted)
}

var gcloudGrant = regexp.MustCompile(`(?m)^gcloud pubsub (\w+) add-iam-policy-binding (projects/[^/]+/(\w+)/\S+) --member=(\S+) --role=(\S+)$`)

// grantByScript runs the printed commands. Those for gcloud, which cannot reach the sandbox, are carried out here.
func (r *rightsTrial) grantByScript() {
	r.t.Helper()
	script := r.Run("acl", "--bridge", "--config", r.config).Stdout
	grants := gcloudGrant.FindAllStringSubmatch(adminShell(r.t, script, "BRIDGE_PRINCIPAL=User:bridge", "BRIDGE_MEMBER="+bridgeMember), -1)
	for _, words := range grants {
		if err := r.Server.Grant(words[2], words[5], words[4]); err != nil || words[1] != words[3] {
			r.t.Fatalf("%s: %v", words[0], err)
		}
	}
	awaitACLs(r.t, r.Runner, "", len(r.rights)-len(grants))
}

func (r *rightsTrial) start() *harness.Process {
	r.t.Helper()
	if r.apache && harness.KafkaBefore(2, 8) { // as the printed script's comment advises
		createACLs(r.t, r.Runner, []kafkaACL{{
			"User:bridge", "*", "kafka-cluster", kmsg.ACLResourceTypeCluster, kmsg.ACLResourcePatternTypeLiteral,
			kmsg.ACLOperationIdempotentWrite, kmsg.ACLPermissionTypeAllow,
		}})
		awaitACLs(r.t, r.Runner, "kafka-cluster", 1)
	}
	address, err := r.Server.ListenAs(bridgeMember)
	rig.Must(r.t, err)
	return r.Start(r.config, "PUBSUB_EMULATOR_HOST="+address)
}

func (r *rightsTrial) holds(topic string, least int64) error {
	ends, err := r.Admin.ListEndOffsets(r.t.Context(), r.name+topic)
	if end, _ := ends.Lookup(r.name+topic, 0); err == nil && end.Offset < least {
		err = fmt.Errorf("Kafka topic %s has %d records, want %d", topic, end.Offset, least)
	}
	return err
}

func (r *rightsTrial) waiting(subscription string, least int) error {
	if backlog := r.Server.Backlog(sandbox.SubscriptionName(subscription)); backlog < least {
		return fmt.Errorf("subscription %s has %d messages, want %d", subscription, backlog, least)
	}
	return nil
}

// finished is nil once each record is where it belongs, and its source is settled.
func (r *rightsTrial) finished() error {
	if err := errors.Join(r.holds("pair", 3), r.holds("back", 1), r.holds("dead", 1), r.waiting("pair-app", 2), r.waiting("dead", 1),
		r.Acked("pair-ferry"), r.Acked("back-ferry")); err != nil {
		return err
	}
	return r.Committed(r.name + "pair")
}

var refusalInLog = regexp.MustCompile(`AUTHORIZATION_FAILED|PermissionDenied|may not|cannot look up`)

func (c guardedCluster) testPrintedRightsSuffice(t *testing.T) {
	t.Run("all", func(t *testing.T) {
		r := c.newRightsTrial(t, "all-")
		replaceACLs(t, r.Runner, nil)
		if c.apache {
			r.grantByScript()
		} else {
			r.grant(r.rights...)
		}
		var looked sync.Map
		r.Server.SetHook(func(call pubsubd.Call) pubsubd.Fault {
			if strings.HasPrefix(call.Method, "Get") || strings.HasPrefix(call.Method, "List") {
				looked.Store(call.Resource, true)
			}
			return pubsubd.Fault{}
		})
		bridge := r.start()
		bridge.Eventually(func() error { return errors.Join(r.finished(), r.holds("state", 1)) })
		bridge.Stop()

		if found := refusalInLog.FindString(bridge.Log()); found != "" {
			t.Errorf("the log says %q", found)
		}
		for _, right := range r.rights {
			if right.Role != "roles/pubsub.viewer" {
				continue
			}
			if _, used := looked.LoadAndDelete(right.Resource); !used {
				t.Errorf("run never used %+v", right)
			}
		}
		// The config does not name this topic, so no right on it can be printed.
		looked.Delete(sandbox.TopicName("back"))
		for resource := range looked.Range {
			t.Errorf("run looks at %s, and no printed right lets it", resource)
		}
	})
	t.Run("only the required", func(t *testing.T) {
		r := c.newRightsTrial(t, "least-")
		replaceACLs(t, r.Runner, nil)
		r.grant(r.required()...)
		bridge := r.start()
		bridge.Eventually(r.finished)
		bridge.AwaitLog("no state topic")
		bridge.Stop()
	})
}

// requireStopped is nil once a route says that it cannot go on.
func requireStopped(bridge *harness.Process) error {
	held, _ := bridge.Metric("topicferry_route_state", `state="held"`)
	halted, err := bridge.Metric("topicferry_route_state", `state="halted"`)
	if held+halted == 0 {
		return errors.Join(err, errors.New("no route is held or halted"))
	}
	return nil
}

func (c guardedCluster) testEachRequiredRight(t *testing.T) {
	for i, named := range c.newRightsTrial(t, "names-").required() {
		t.Run(named.Purpose, func(t *testing.T) {
			t.Parallel()
			r := c.newRightsTrial(t, fmt.Sprintf("without%02d-", i))
			lacking := r.required()[i]
			r.grant(slices.Delete(r.required(), i, i+1)...)
			bridge := r.start()
			bridge.Eventually(func() error {
				if !refusalInLog.MatchString(strings.ReplaceAll(bridge.Log(), "may not read it", "")) { // the state topic is optional
					return fmt.Errorf("the bridge has not complained of lacking %+v", lacking)
				}
				return requireStopped(bridge)
			})
			if r.finished() == nil {
				t.Fatalf("the bridge finished without %+v", lacking)
			}
			// That it then finishes shows that nothing else was in its way.
			r.grant(lacking)
			bridge.Eventually(r.finished)
			bridge.Stop()
		})
	}
}
