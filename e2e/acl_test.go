package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/topicferry/topicferry/e2e/internal/harness"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// A guardedCluster has its authorizer on. Everyone logs in with SASL/PLAIN and guardedPassword, and admin is a super user.
type guardedCluster struct {
	address string
	// apache is false for kfake.
	apache bool
}

const guardedPassword = "test-pass"

var guardedUsers = []string{"ann", "bob", "cat", "dan", "eve", "bridge"}

func TestAccessOnKfake(t *testing.T) {
	t.Parallel()
	options := []kfake.Opt{
		kfake.NumBrokers(1), kfake.GroupMinSessionTimeout(time.Second),
		kfake.EnableSASL(), kfake.EnableACLs(), kfake.Superuser("PLAIN", "admin", guardedPassword),
	}
	for _, user := range guardedUsers {
		options = append(options, kfake.User("PLAIN", user, guardedPassword))
	}
	cluster := rig.Cluster(t, options...)
	guardedCluster{address: cluster.ListenAddrs()[0]}.testAccess(t, 10)
}

func TestAccessOnApacheKafka(t *testing.T) {
	t.Parallel()
	harness.NeedApacheKafka(t)
	var logins strings.Builder
	for _, user := range append([]string{"admin"}, guardedUsers...) {
		fmt.Fprintf(&logins, " user_%s=%q", user, guardedPassword)
	}
	// The broker is anonymous on its own two listeners.
	broker := harness.StartCluster(t, 1, harness.Authorizer()+`
super.users=User:admin;User:ANONYMOUS
listener.security.protocol.map=CLIENT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT,INTERNAL:PLAINTEXT
listener.name.client.sasl.enabled.mechanisms=PLAIN
listener.name.client.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required`+logins.String()+";\n")
	guardedCluster{address: broker.Addr, apache: true}.testAccess(t, 40)
}

// testAccess runs its parts one after another, as each replaces the cluster's ACLs.
func (c guardedCluster) testAccess(t *testing.T, randomSets int) {
	t.Run("random ACLs", func(t *testing.T) { c.testRandomACLs(t, randomSets) })
	t.Run("listing is forbidden", c.testForbiddenListing)
	t.Run("the printed rights are enough", c.testPrintedRightsSuffice)
	t.Run("each required right is needed", c.testEachRequiredRight)
}

func (c guardedCluster) testForbiddenListing(t *testing.T) {
	r := c.runner(t)
	replaceACLs(t, r, nil)
	result := r.Run("acl", "--config", r.Config("{kafka: {%s}}", saslSettings("ann")))
	if result.Code != 3 || result.Stdout != "" || !strings.Contains(result.Stderr, "DESCRIBE on the cluster") {
		t.Errorf("got %+v, want exit code 3 and the right that is missing", result)
	}
}

func TestClusterWithoutAuthorizerGivesNoBindings(t *testing.T) {
	t.Parallel()
	if os.Getenv(harness.BrokersVariable) == "" {
		t.Skip("kfake does not say that it has no authorizer; make e2e runs it")
	}
	r := harness.New(t)
	result := r.Run("acl", "--output", "json", "--config", r.Config(`
principals: [{kafka: "User:ann", iam: "user:ann@example.com"}]
routes: [{name: r, direction: to-pubsub, kafka: {topic: orders}, pubsub: {topic: orders}}]`))
	if got := strings.Join(strings.Fields(result.Stdout), ""); result.Code != 0 || got != `{"bindings":[],"unmapped":[]}` ||
		!strings.Contains(result.Stderr, "no authorizer") {
		t.Errorf("got %+v, want nothing granted and a warning", result)
	}
}

// runner gives a test a Pub/Sub of its own, and the cluster as admin.
func (c guardedCluster) runner(t *testing.T) *harness.Runner {
	t.Helper()
	return harness.NewOn(t, []string{c.address}, loginAs("admin"))
}

func loginAs(user string) kgo.Opt {
	return kgo.SASL(plain.Auth{User: user, Pass: guardedPassword}.AsMechanism())
}

func saslSettings(user string) string {
	return fmt.Sprintf("sasl: {mechanism: PLAIN, username: %s, password: %s}", user, guardedPassword)
}

type kafkaACL struct {
	principal, host, name string
	resource              kmsg.ACLResourceType
	pattern               kmsg.ACLResourcePatternType
	operation             kmsg.ACLOperation
	permission            kmsg.ACLPermissionType
}

// replaceACLs leaves the broker with these distinct ACLs and no others.
func replaceACLs(t *testing.T, r *harness.Runner, acls []kafkaACL) {
	t.Helper()
	request := kmsg.NewPtrDeleteACLsRequest()
	request.Filters = []kmsg.DeleteACLsRequestFilter{{
		ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}}
	if _, err := request.RequestWith(t.Context(), r.Kafka); err != nil {
		t.Fatal(err)
	}
	awaitACLs(t, r, "", 0)
	createACLs(t, r, acls)
	awaitACLs(t, r, "", len(acls))
}

func createACLs(t *testing.T, r *harness.Runner, acls []kafkaACL) {
	t.Helper()
	if len(acls) == 0 {
		return
	}
	request := kmsg.NewPtrCreateACLsRequest()
	for _, a := range acls {
		request.Creations = append(request.Creations, kmsg.CreateACLsRequestCreation{
			Principal: a.principal, Host: a.host, ResourceType: a.resource, ResourceName: a.name,
			ResourcePatternType: a.pattern, Operation: a.operation, PermissionType: a.permission,
		})
	}
	response, err := request.RequestWith(t.Context(), r.Kafka)
	rig.Must(t, err)
	for i, result := range response.Results {
		if err := kerr.ErrorForCode(result.ErrorCode); err != nil {
			t.Fatalf("create %+v: %v", acls[i], err)
		}
	}
}

// awaitACLs waits until the broker's authorizer has so many ACLs on names that hold some text. It learns of them after the controller.
func awaitACLs(t *testing.T, r *harness.Runner, nameHolds string, want int) {
	t.Helper()
	harness.Eventually(t, func() error {
		request := kmsg.NewPtrDescribeACLsRequest()
		request.ResourceType, request.ResourcePatternType = kmsg.ACLResourceTypeAny, kmsg.ACLResourcePatternTypeAny
		request.Operation, request.PermissionType = kmsg.ACLOperationAny, kmsg.ACLPermissionTypeAny
		response, err := request.RequestWith(t.Context(), r.Kafka)
		if err != nil {
			return err
		}
		count := 0
		for _, resource := range response.Resources {
			if strings.Contains(resource.ResourceName, nameHolds) {
				count += len(resource.ACLs)
			}
		}
		if count != want {
			return fmt.Errorf("the broker has %d ACLs, want %d", count, want)
		}
		return nil
	})
}

// adminShell runs a script in which kafka-acls.sh is Apache's tool, and whose arguments log that in as admin.
// A gcloud call only prints a line with its arguments.
func adminShell(t *testing.T, script string, env ...string) (stdout string) {
	t.Helper()
	dir := t.TempDir()
	for name, content := range map[string]string{
		"kafka-acls.sh": "#!/bin/sh\nexec \"$KAFKA_SCRIPT\" tool org.apache.kafka.tools.AclCommand \"$@\"\n",
		"gcloud":        "#!/bin/sh\necho gcloud \"$@\"\n",
		"script":        script,
		"admin.properties": "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\n" +
			`sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required username="admin" password="` + guardedPassword + `";`,
	} {
		rig.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o700))
	}
	var stderr strings.Builder
	shell := exec.CommandContext(t.Context(), "bash", "script", "--command-config", "admin.properties")
	shell.Dir, shell.Stderr = dir, &stderr
	shell.Env = append(append(os.Environ(), env...), "PATH="+dir+":"+os.Getenv("PATH"), harness.NewestKafka, "KAFKA_SCRIPT="+filepath.Join(harness.Root(), "e2e", "kafka.sh"))
	output, err := shell.Output()
	if err != nil {
		t.Fatalf("%v\n%s%s", err, output, &stderr)
	}
	return string(output)
}

// aclJSON runs the acl command and decodes what it prints.
func aclJSON[Output any](t *testing.T, r *harness.Runner, args ...string) (output Output, text string) {
	t.Helper()
	// Under the race detector, each exit would sleep for a second.
	result := harness.Spawn(t, append(r.Env(), "GORACE=atexit_sleep_ms=0"), append([]string{"acl", "--output", "json"}, args...)...).Wait()
	if err := json.Unmarshal([]byte(result.Stdout), &output); err != nil || result.Code != 0 {
		t.Fatalf("acl %q: %v, %+v", args, err, result)
	}
	return output, result.Stdout
}
