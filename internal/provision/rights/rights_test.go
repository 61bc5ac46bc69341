package rights

import (
	"fmt"
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/ui/terminal"
)

func rightsOf(t *testing.T, route string, clusterTopics ...string) Rights {
	t.Helper()
	cfg, err := config.Parse("f.yaml", []byte("kafka: {brokers: [b:1]}\npubsub: {project: p}\nschema_registry: {url: 'https://r'}\n"+
		"push: {listen: ':1', url: 'https://f', service_account: f@p.iam.gserviceaccount.com}\nroutes: [{name: r, "+route+"}]"))
	if err != nil {
		t.Fatal(err)
	}
	return Of(cfg, cfg.Links(clusterTopics))
}

func TestEachDirectionNeedsOnlyItsOwn(t *testing.T) {
	// An optional right ends in a question mark.
	for route, want := range map[string]string{
		"direction: to-pubsub, kafka: {topics: [a, b], group: g}, pubsub: {topic: all}, dead_letter: {kafka_topic: dead}, consumers: [{group: c, subscription: app}]": "" +
			"READ _topicferry?, WRITE _topicferry?, READ a, READ b, READ dead?, WRITE dead, READ g, viewer app?, publisher all, viewer all?",
		"direction: to-pubsub, ordering: none, kafka: {topic: a, group: g}, pubsub: {topic: all}, consumers: [{group: c, subscription: app}]": "" +
			"READ _topicferry?, WRITE _topicferry?, READ a, READ g, publisher all, viewer all?",
		"direction: to-kafka, kafka: {topic: a}, pubsub: {topic: all, subscription: own}, dead_letter: {pubsub_topic: dead}": "" +
			"READ _topicferry?, WRITE _topicferry?, DESCRIBE_CONFIGS a?, WRITE a, subscriber own, viewer own?, viewer all?, publisher dead, viewer dead?",
		"direction: to-kafka, kafka: {topic: a}, pubsub: {subscription: own}": "READ _topicferry?, WRITE _topicferry?, DESCRIBE_CONFIGS a?, WRITE a, subscriber own, viewer own",
		"direction: both, kafka: {topic: a, group: g}, pubsub: {topic: all, subscription: own, delivery: push}, schema: {encoding: json}": "" +
			"READ _topicferry?, WRITE _topicferry?, DESCRIBE_CONFIGS a?, READ a, WRITE a, READ g, viewer all?, viewer own?, publisher all, viewer all?",
	} {
		var got []string
		marks, r := map[bool]string{true: "?"}, rightsOf(t, route)
		for _, right := range r.Kafka {
			got = append(got, fmt.Sprint(right.Operation, " ", right.Name, marks[right.Optional]))
		}
		for _, right := range r.PubSub {
			got = append(got, fmt.Sprint(path.Ext(right.Role)[1:], " ", path.Base(right.Resource), marks[right.Optional]))
		}
		if strings.Join(got, ", ") != want {
			t.Errorf("%s\ngot  %s\nwant %s", route, strings.Join(got, ", "), want)
		}
	}
}

func TestStepsNameEachRightOnceAndTheRequiredFirst(t *testing.T) {
	var topics []string
	for i := range 30 {
		topics = append(topics, fmt.Sprint("topic", i))
	}
	r := rightsOf(t, "direction: to-pubsub, kafka: {topic_pattern: '.*'}", topics...)
	var script string
	var optional []bool
	for _, step := range r.Steps([]string{"b:1"}) {
		script, optional = script+strings.Join(step.Commands, "\n")+"\n", append(optional, step.Optional)
	}
	names := strings.Count(script, " --topic=") + strings.Count(script, " --group=")
	if names != 62 || strings.Count(script, "kafka-acls.sh") != 8 || strings.Count(script, "gcloud") != 60 ||
		!slices.Equal(optional, []bool{false, false, false, true, true}) {
		t.Errorf("%d names in the steps %v:\n%s", names, optional, script)
	}
}

func TestOnlyManyTopicsNeedARoleOnTheProject(t *testing.T) {
	for count, want := range map[int]int{100: 0, 101: 1} {
		var topics []string
		for i := range count {
			topics = append(topics, fmt.Sprint("topic", i))
		}
		steps := rightsOf(t, "direction: both, kafka: {topic_pattern: '.*'}, pubsub: {subscription: '{topic}-own'}", topics...).Steps([]string{"b:1"})
		last := steps[len(steps)-1]
		if got := strings.Count(fmt.Sprint(steps), "gcloud projects add-iam-policy-binding p "); got != want || !last.Optional {
			t.Errorf("%d topics get %d roles on the project, and the last step is to %s", count, got, last.Purpose)
		}
	}
}

func TestNamesStayTextInAShell(t *testing.T) {
	if _, err := exec.LookPath("bash"); err != nil {
		t.Skip("needs bash")
	}
	for _, group := range []string{"plain", "two words", "it's $(echo x) `echo y` \\ \"z\" * ~ !", "--remove", "é\n\x1b[2J\u202e'"} {
		commands := rightsOf(t, fmt.Sprintf("direction: to-pubsub, kafka: {topic: a, group: %q}, pubsub: {topic: all}", group)).Steps([]string{"[::1]:1"})[1].Commands
		output, err := exec.Command("bash", "-c", `kafka-acls.sh() { printf '%s\0' "$@"; }; BRIDGE_PRINCIPAL='User:CN=a b'; `+commands[0]).Output()
		want := []string{"--bootstrap-server", "[::1]:1", "--add", "--allow-principal", "User:CN=a b", "--operation", "READ", "--group=" + group, ""}
		if got := strings.Split(string(output), "\x00"); err != nil || !slices.Equal(got, want) || terminal.Safe(commands[0]) != commands[0] {
			t.Errorf("%q passes %q, %v", commands[0], got, err)
		}
	}
}
