package draft

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
	"pgregory.net/rapid"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/assess"
	"github.com/topicferry/topicferry/internal/assess/sample"
	"github.com/topicferry/topicferry/internal/lists"
	"github.com/topicferry/topicferry/internal/sandbox/seeded"
	"github.com/topicferry/topicferry/internal/ui/terminal"
	"github.com/topicferry/topicferry/mapping"
)

func init() { seeded.Rapid(200) }

const connection = `{kafka: {brokers: ["b:9092"]}, pubsub: {project: p, endpoint: "us-east1-pubsub.googleapis.com:443"}}`

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func parse(t failer, text string) *config.Config {
	t.Helper()
	cfg, err := config.Parse("test.yaml", []byte(text))
	if err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return cfg
}

func write(t failer, report *assess.Report, options Options) string {
	t.Helper()
	written, err := Write(report, options)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return string(written.Text)
}

func topicNamed(name string) assess.Topic {
	return assess.Topic{Name: name, DeadLetterTopic: name + assess.DeadLetterSuffix, Ordering: assess.Ordering{Mode: mapping.OrderByKey}}
}

func TestTextStaysText(t *testing.T) {
	awkward := rapid.OneOf(rapid.StringN(1, 20, -1), rapid.SampledFrom([]string{
		"true", "No", "null", "~", "007", "1e3", " a ", "a # b", "a: b", "x\nroutes: []", "\x1b[2J", "\u2028a", "\u0085a", "\ufeffa", "*a", "{topic}", `"'\`, "%s",
	}))
	topicName := rapid.SampledFrom([]string{"true", "null", "007", "1.5", "-", "-x", ".x", "0x1f", "_", "2026-12-25"})
	rapid.Check(t, func(t *rapid.T) {
		word, name := awkward.Draw(t, "word"), topicName.Draw(t, "topic")
		anything := word + string(rapid.SliceOfN(rapid.Byte(), 0, 4).Draw(t, "bytes"))
		topic := topicNamed(name)
		topic.Findings = []assess.Finding{{Kind: assess.NotSampled, Message: anything}}
		topic.Consumers = []assess.Consumer{{Group: word, Subscription: "sub"}}
		text := write(t, &assess.Report{
			ClusterID: anything, Topics: []assess.Topic{topic, topicNamed("t1" + name)},
			Principals: []assess.Principal{{Kafka: "User:a" + word + "z"}}, LeftOut: []assess.Omission{{Kind: "group", Name: anything}},
		}, Options{Config: parse(t, connection), Direction: config.ToPubSub})

		cfg := parse(t, text)
		if route := cfg.Routes[0]; route.Kafka.Topic != name || route.Consumers[0].Group != word || len(cfg.Routes) != 2 || len(cfg.Principals)+len(cfg.Warnings()) > 0 {
			t.Fatalf("%+v from:\n%s", cfg, text)
		}
		if terminal.SafeLines(text) != text {
			t.Fatalf("not safe to show: %q", text)
		}
		// Other tools read the file too, and guess types.
		var guessed struct {
			Routes []struct {
				Kafka     map[string]any
				Consumers []map[string]any
			}
		}
		if err := yaml.Unmarshal([]byte(text), &guessed); err != nil || guessed.Routes[0].Kafka["topic"] != name || guessed.Routes[0].Consumers[0]["group"] != word {
			t.Fatalf("%v, %v from:\n%s", guessed, err, text)
		}
		filled := strings.Replace(strings.Replace(text, "# - {kafka:", "- {kafka:", 1), `iam: ""}`, `iam: "user:a@example.com"}`, 1)
		if got := parse(t, filled).Principals[0].Kafka; got != "User:a"+word+"z" {
			t.Fatalf("the uncommented principal is %q", got)
		}
	})
}

func TestRoutesGetTheirSettings(t *testing.T) {
	placedBy := func(name string, partitioner mapping.Partitioner) assess.Topic {
		topic := topicNamed(name)
		topic.Placement = sample.Placement{Outcome: sample.Fits, Confidence: sample.High, Partitioners: []mapping.Partitioner{partitioner}}
		return topic
	}
	odd := placedBy("odd", mapping.FNV1a)
	odd.RetentionDays, odd.DeadLetterTopic = 14, "short"
	report := &assess.Report{Topics: []assess.Topic{odd, placedBy("one", mapping.CRC32), placedBy("two", mapping.CRC32), topicNamed("empty")}}

	cfg := parse(t, write(t, report, Options{Config: parse(t, connection), Direction: config.Both}))
	route := cfg.Routes[0]
	if route.Kafka.Partitioner != mapping.FNV1a || route.PubSub.Retention.Hours() != 14*24 || route.DeadLetter.KafkaTopic != "short" {
		t.Errorf("%+v", route)
	}
	if link := cfg.Links(nil)[3]; link.Route.Kafka.Partitioner != mapping.CRC32 || link.DeadLetterKafkaTopic != "empty.ferry-dead" || link.Subscription == "" {
		t.Errorf("%+v", link)
	}
	oneWay := write(t, report, Options{Config: parse(t, connection), Direction: config.ToPubSub})
	if warnings := parse(t, oneWay).Warnings(); len(warnings) > 0 || !strings.Contains(oneWay, "# partitioner: fnv1a") {
		t.Errorf("%v in:\n%s", warnings, oneWay)
	}
}

func TestThousandsOfRoutesShareOneGroup(t *testing.T) {
	report := new(assess.Report)
	for n := range 2000 {
		topic := topicNamed(fmt.Sprint("company.department.team.events-", n))
		topic.Ordering.LanesOffer = &assess.LanesOffer{Lanes: 64} // which is the wordiest route
		topic.Consumers = []assess.Consumer{{Group: "billing", Subscription: topic.Name + "-billing"}}
		report.Topics = append(report.Topics, topic)
	}
	text := write(t, report, Options{Config: parse(t, connection), Direction: config.Both})
	groups := lists.Distinct(lists.Map(parse(t, text).Links(nil), func(link config.Link) string { return link.Group }))
	if !slices.Equal(groups, []string{"topicferry.p"}) || len(text) > config.MaxFileSize/2 {
		t.Errorf("%d groups, such as %s, in %d bytes", len(groups), groups[0], len(text))
	}
}

func TestAnotherInstallationGetsAnotherGroup(t *testing.T) {
	other := parse(t, strings.Replace(connection, "kafka: {", "kafka: {state_topic: _pay, ", 1))
	text := write(t, &assess.Report{Topics: []assess.Topic{topicNamed("orders")}}, Options{Config: other, Direction: config.ToPubSub})
	if group := parse(t, text).Routes[0].Kafka.Group; group != "topicferry.p._pay" {
		t.Errorf("got %s", group)
	}
}

func TestLanesAreOnlyOffered(t *testing.T) {
	topic := topicNamed("orders")
	topic.Ordering.LanesOffer = &assess.LanesOffer{Lanes: 64, MonthlySaving: 12.5}
	text := write(t, &assess.Report{Topics: []assess.Topic{topic}}, Options{Config: parse(t, connection), Direction: config.Both})
	if parse(t, text).Routes[0].Ordering != mapping.OrderByKey || !strings.Contains(text, "$12.50 a month") || !strings.Contains(text, "orders/PARTITION/LANE") {
		t.Error(text)
	}
	taken := strings.NewReplacer("ordering: key", "", "# ordering: lanes", "ordering: lanes", "# lanes:", "lanes:").Replace(text)
	if route := parse(t, taken).Routes[0]; route.Ordering != mapping.OrderByLanes || route.Lanes != 64 {
		t.Error(taken)
	}
}

func TestTheConnectionIsCarriedOver(t *testing.T) {
	before := parse(t, `
kafka:
  brokers: ["[::1]:9092", "b:9092"]
  state_topic: "null"
  session_timeout: 90s
  rack: us-east1-b
  replication_factor: 3
  tls: {ca: "-----BEGIN CERTIFICATE-----\nabc\n", cert_file: certs/me.pem, key_file: /etc/me.key}
  sasl:
    mechanism: oauthbearer
    oauth: {token_url: "https://id.example.com/t", client_id: "007", client_secret: "hunter2 #\"", extensions: [{name: pool, value: "a, b"}]}
pubsub: {project: "123", project_number: 42, labels: {env: "1", owner: "no"}, storage_regions: [us-east1], impersonate_service_account: a@example.com}
principals: [{kafka: "User:CN=a,O=b", iam: "user:a@example.com"}, {kafka: "User:b", iam: "group:b@example.com", any_host: true, all_members: true}]
`)
	report := &assess.Report{Topics: []assess.Topic{topicNamed("orders")}}
	options := Options{Config: before, Direction: config.ToPubSub, Folder: "."}
	after := parse(t, write(t, report, options))
	if !reflect.DeepEqual(after.Kafka, before.Kafka) || !reflect.DeepEqual(after.PubSub, before.PubSub) || !reflect.DeepEqual(after.Principals, before.Principals) {
		t.Errorf("got  %+v\nwant %+v", after, before)
	}

	options.Printed = true
	if text := write(t, report, options); strings.Contains(text, "hunter2") || !strings.Contains(text, "client_secret is not shown") {
		t.Error(text)
	}
	options.Printed = false
	t.Setenv("TOPICFERRY_KAFKA_SASL_OAUTH_CLIENT_SECRET", "hunter2")
	if text := write(t, report, options); strings.Contains(text, "hunter2") || !strings.Contains(text, "comes from TOPICFERRY_KAFKA_SASL_OAUTH_CLIENT_SECRET") {
		t.Error(text)
	}
	t.Setenv("TOPICFERRY_KAFKA_RACK", "us-east1-b")
	if text := write(t, report, options); strings.Contains(text, "rack:") {
		t.Error(text)
	}
}
