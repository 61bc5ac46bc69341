package aclreader

import (
	"io"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/topicferry/topicferry/mapping/acl"
)

// sampleACLs are in both files of testdata.
var sampleACLs = []string{
	"ALLOW User:CN=shop ALL on TRANSACTIONAL_ID prefix shop-",
	"ALLOW User:CN=shop IDEMPOTENT_WRITE on CLUSTER kafka-cluster",
	"ALLOW User:CN=shop WRITE on TOPIC orders",
	"ALLOW User:billing DESCRIBE_CONFIGS on TOPIC orders",
	"ALLOW User:billing READ on GROUP prefix bill",
	"ALLOW User:billing READ on TOPIC orders",
	"DENY User:billing WRITE on TOPIC * from 10.0.0.7",
}

const (
	header = "Current ACLs for resource `ResourcePattern(resourceType=TOPIC, name=t, patternType=LITERAL)`:\n"
	allow  = "\t(principal=User:a, host=*, operation=READ, permissionType=ALLOW)\n"
)

// user has its rule on line 7.
func user(rule string) string {
	return "kind: KafkaUser\nmetadata: {name: a}\nspec:\n  authorization:\n    type: simple\n    acls:\n    - {" + rule + "}\n"
}

const readRule = "resource: {type: topic, name: t}, operations: [Read]"

func sample(t testing.TB, name string) string {
	t.Helper()
	text, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func expectACLs(t *testing.T, text string, want ...string) {
	t.Helper()
	var files Files
	err := files.Read("f", strings.NewReader(text))
	var got []string
	for _, entry := range files.Set().Entries {
		got = append(got, entry.String())
	}
	slices.Sort(got)
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v\nwant %q\nfrom %q", got, err, want, text)
	}
}

func TestSamplesAsPeopleSaveThem(t *testing.T) {
	recased := strings.NewReplacer("DENY", "Deny", "deny", "DENY", "TOPIC", "topic", "type: topic", "type: Topic", "PREFIXED", "prefixed", "prefix", "Prefix",
		"Read", "READ", "READ", "read", "KafkaUser", "kafkauser", "tls", "TLS", "simple", "Simple", "Current ACLs", "current acls", "DescribeConfigs", "DESCRIBE_CONFIGS")
	for _, name := range []string{"listing.txt", "users.yaml"} {
		clean := sample(t, name)
		wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean) // as PowerShell redirects
		if err != nil {
			t.Fatal(err)
		}
		for _, text := range []string{
			clean, wide, "\ufeff" + clean, strings.TrimSpace(clean), recased.Replace(clean),
			strings.ReplaceAll(clean, "\n", "\r\n"), "\n" + strings.ReplaceAll(clean, "\n", " \n\n"),
		} {
			expectACLs(t, text, sampleACLs...)
		}
	}
}

func TestListings(t *testing.T) {
	expectACLs(t, "")
	expectACLs(t, "Current ACLs for resource `ResourcePattern(resourceType=TOPIC, name=t, patternType=LITERAL)`: \n "+allow+" \n", "ALLOW User:a READ on TOPIC t")
	expectACLs(t, "Current ACLs for resource `TransactionalId:PREFIXED:a:b`: \n \tUser:CN=a, O=b has Deny permission for operations: DescribeConfigs from hosts: ::1 \n",
		"DENY User:CN=a, O=b DESCRIBE_CONFIGS on TRANSACTIONAL_ID prefix a:b from ::1")
	// Names that hold the format's own words.
	expectACLs(t, "Current ACLs for resource `ResourcePattern(resourceType=GROUP, name=g, patternType=PREFIXED)`:, patternType=LITERAL)`:\n"+
		"\t(principal=User:CN=a, host=*, operation=ALL, permissionType=ALLOW), host=*, operation=READ, permissionType=DENY)\n",
		"DENY User:CN=a, host=*, operation=ALL, permissionType=ALLOW) READ on GROUP g, patternType=PREFIXED)`:")
}

func TestKafkaUsers(t *testing.T) {
	const item = `{"kind": "KafkaUser", "metadata": {"name": "a"}, "status": {}, "spec": {"userName": "B_1", "authentication": {"type": "tls-external"},
	"authorization": {"type": "simple", "acls": [{"resource": {"type": "topic", "name": "t"}, "operations": ["Read"]}]}}}`
	expectACLs(t, `{"kind": "List", "items": [{"kind": "Secret"}, `+item+`]}`, "ALLOW User:CN=B_1 READ on TOPIC t")
	expectACLs(t, "---\n# nothing\n---\nkind: KafkaUser\nmetadata: {name: idle}\n---\n")
	expectACLs(t, user("<<: {type: deny}, resource: {type: topic, name: 007}, operation: All"), "DENY User:a ALL on TOPIC 007")
	expectACLs(t, user(readRule)+"---\n"+user(readRule), "ALLOW User:a READ on TOPIC t", "ALLOW User:a READ on TOPIC t")
}

func TestRefusals(t *testing.T) {
	inCluster := func(name string) string {
		return "kind: KafkaUser\nmetadata: {name: " + name + ", labels: {strimzi.io/cluster: " + name + "}}\n"
	}
	for _, c := range []struct{ text, place, says string }{
		{"ACLs for principal `User:a`\n" + header + allow, "f:1:", "--principal"},
		{header + allow + "Error while executing ACL command: timeout\n", "f:3:", "Error while"},
		{"Error while executing ACL command: timeout\n", "f:1:", "kafka-acls.sh --list"},
		{header + allow[:40], "f:2:", "not a line"},
		{header + allow + "\n" + header, "f:4:", "cut short"},
		{header + header + allow, "f:1:", "cut short"},
		{allow, "f:1:", "no resource"},
		{header + strings.Replace(allow, "READ", "RAED", 1), "f:2:", `"RAED" is not an operation`},
		{header + strings.Replace(allow, "ALLOW", "ANY", 1), "f:2:", "not a permission"},
		{header + strings.Replace(allow, "User:a", "a", 1), "f:2:", "not a line"},
		{strings.Replace(header, "LITERAL", "MATCH", 1) + allow, "f:1:", "pattern type"},
		{header + strings.Replace(allow, "User:a", "User:\xe9", 1), "f:2:", "UTF-8"},
		{user(readRule + ", typ: deny"), "f:7:", `no key "typ"`},
		{user("resource: {type: topic, name: t, pattern: prefix}, operation: Read"), "f:7:", `no key "pattern"`},
		{user(readRule + ", type: forbid"), "f:7:", `"forbid"`},
		{user(readRule + ", operation: Write"), "f:7:", "either"},
		{user("resource: {type: topic, name: t}"), "f:7:", "either"},
		{user("resource: {type: topic}, operation: Read"), "f:7:", "no name"},
		{user("resource: {type: topic, name: t}, operations: Read"), "f:7:", "write a list"},
		{user(readRule + ", type: deny, type: allow"), "f:7:", "already defined"},
		{strings.Replace(user(readRule), "authorization", "authorisation", 1), "f:", `"authorisation"`},
		{strings.Replace(user(readRule), "simple", "opa", 1), "f:1:", "only simple"},
		{strings.Replace(user(readRule), "{name: a}", "{}", 1), "f:1:", "metadata.name"},
		{"apiVersion: aiven.io/v1alpha1\n" + user(readRule), "f:1:", "not Strimzi's"},
		{user(readRule) + "---\n" + user(readRule+", type: deny"), "f:9:", "other ACLs at f:1"},
		{inCluster("staging") + "---\n" + inCluster("production"), "f:4:", "one cluster"},
		{user(readRule) + "---\nspec: {}\n", "f:9:", "no kind"},
		{"kind: KafkaTopic\n", "f holds", "no KafkaUser"},
		{"kind: KafkaUser\nspec: [\n", "f:2:", "expected"},
		{"&loop {kind: List, items: [*loop]}", "f:1:", "list within a list"},
	} {
		err := new(Files).Read("f", strings.NewReader(c.text))
		if err == nil || !strings.HasPrefix(err.Error(), c.place) || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%q: got %v, want %s and %s", c.text, err, c.place, c.says)
		}
	}
}

func TestEmptyFileIsRefusedAmongOthers(t *testing.T) {
	for _, texts := range [][]string{{"\n", header + allow}, {header + allow, ""}} {
		var files Files
		if err := files.Read("f", strings.NewReader(texts[0])); err != nil {
			t.Fatal(err)
		}
		if err := files.Read("g", strings.NewReader(texts[1])); err == nil || !strings.Contains(err.Error(), "is empty") {
			t.Errorf("%q: got %v", texts, err)
		}
	}
}

type endlessBlanks struct{}

func (endlessBlanks) Read(into []byte) (int, error) {
	for i := range into {
		into[i] = ' '
	}
	return len(into), nil
}

func TestLimits(t *testing.T) {
	multiplied := user("resource: {type: topic, name: t}, operations: &many ["+strings.Repeat("Read,", 499)+"Read]") +
		strings.Repeat("    - {resource: {type: topic, name: t}, operations: *many}\n", 5000)
	for says, file := range map[string]io.Reader{"larger than 16 MiB": endlessBlanks{}, "more than 500000": strings.NewReader(multiplied)} {
		if err := new(Files).Read("f", file); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want %q", err, says)
		}
	}
}

// FuzzRead requires an error that names the file, or whole entries that a listing would give back unchanged.
func FuzzRead(f *testing.F) {
	f.Add(sample(f, "listing.txt"))
	f.Add(sample(f, "users.yaml"))
	f.Add("kind: List\nitems:\n- &u {kind: KafkaUser, metadata: {name: a}}\n- *u\n")
	f.Add("Current ACLs for resource `Topic:LITERAL:t`:\n\tUser:a has Allow permission for operations: Read from hosts: *\n")
	f.Fuzz(func(t *testing.T, text string) {
		var files Files
		if err := files.Read("input", strings.NewReader(text)); err != nil {
			if !strings.HasPrefix(err.Error(), "input") {
				t.Fatalf("the error has no place: %v", err)
			}
			return
		}
		for _, e := range files.Set().Entries {
			if e.Name == "" || e.Host == "" || !strings.Contains(e.Principal, ":") || !slices.Contains(operations, e.Operation) ||
				!slices.Contains(permissions, e.Permission) || !slices.Contains(resourceTypes, e.ResourceType) {
				t.Fatalf("%#v is not whole", e)
			}
			if strings.ContainsAny(e.Name+e.Principal, "\x00\r\n") || strings.ContainsAny(e.Host, "\x00 \t\f\r\n") {
				continue // a listing cannot hold it
			}
			var again Files
			if err := again.Read("listing", strings.NewReader(listingOf(e))); err == nil && !reflect.DeepEqual(again.entries, []acl.Entry{e}) {
				t.Fatalf("%#v comes back as %#v", e, again.entries)
			}
		}
	})
}

func listingOf(e acl.Entry) string {
	return strings.NewReplacer("=TOPIC", "="+string(e.ResourceType), "name=t", "name="+e.Name, "LITERAL", string(e.Pattern),
		"User:a", e.Principal, "host=*", "host="+e.Host, "READ", string(e.Operation), "ALLOW", string(e.Permission)).Replace(header + allow)
}
