package main

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/topicferry/topicferry/internal/assess/handoff"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestHandoffExitsByWhatIsOnTheSheet(t *testing.T) {
	r, sh := startOrders(t, nil, "consumers: [{group: billing, subscription: billing}]", "")
	sh.run("handoff", exitUsage, "either --group")
	sh.run("handoff --group billing --topic orders", exitUsage, "either --group")
	sh.run("handoff --topic ordrs", exitUsage, "did you mean orders?")
	sh.run("handoff --group billing", exitFailed, "Must be mended", "Delivery, as configured", "not ready to hand over")
	r.PubSubTopic("orders")
	r.Subscription("billing", "orders")
	sh.run("handoff --group billing", exitOK, "Nobody has a role", "unset FERRY_CONSUMED", "cutover --group billing --wait", "--stopped")
	sh.run("handoff --topic orders", exitOK, "billing (on-kafka)", "wait --route orders --direction to-pubsub", "Add no partitions", "redriven")

	const route = `"route": "1 topic=projects/sandbox/topics/orders ordering=key"`
	sh.run("handoff --group billing -o json", exitOK, `"subscriptions": [`, `"name": "projects/sandbox/subscriptions/billing"`, route, `"consumed": null`)
	sh.run("handoff --topic orders -o json", exitOK, `"topics": [`, route)
	r.PubSub.Deny("projects/sandbox/topics/orders", "GetIamPolicy")
	sh.run("handoff --topic orders", exitUnreachable, "Who has a role here is **not known**")
}

func TestASheetFitsItsDelivery(t *testing.T) {
	const push, lost, repeats = "push: {endpoint: 'https://127.0.0.1/in'", "Not delivered", "repeats reach the destination"
	for consumer, c := range map[string]struct{ has, lacks []string }{
		push + "}":                        {[]string{"FERRY_ROUTE=", "with an error until", "needs no Pub/Sub role"}, []string{lost, repeats}},
		push + ", unwrapped: true}":       {[]string{lost, repeats, "cannot read an unwrapped push"}, []string{"FERRY_"}},
		"bigquery: {table: p-roject.d.t}": {[]string{lost, repeats}, []string{"FERRY_", "Ack deadline"}},
		"bigquery: {table: p-roject.d.t, write_metadata: true}": {[]string{repeats}, []string{"FERRY_", lost}},
		"cloud_storage: {bucket: orders}":                       {[]string{lost, repeats}, []string{"FERRY_"}},
	} {
		t.Run(consumer, func(t *testing.T) {
			r, sh := startOrders(t, nil, "consumers: [{group: billing, subscription: billing, "+consumer+"}]", "")
			r.PubSubTopic("orders")
			r.Subscription("billing", "orders")
			page := sh.run("handoff --group billing", exitOK, c.has...)
			for _, words := range append(c.lacks, "roles/pubsub.subscriber", "Start the subscriber") {
				if strings.Contains(page, words) {
					t.Errorf("it says %q:\n%s", words, page)
				}
			}
		})
	}
}

func TestNamesStayTextOnASheet(t *testing.T) {
	const name = "a```b' $(echo c) <i>*d*</i> [e](f) _g_ h_i"
	rig.Equal(t, "text", mdText(name+"\n# j"), "a\\`\\`\\`b' \\$(echo c) \\<i\\>\\*d\\*\\</i\\> \\[e\\](f) \\_g\\_ h_i\\\\n\\# j")
	rig.Equal(t, "code", mdCode(name), "```` "+name+" ````")

	page := handoffText(&handoff.Sheet{Group: name, Subscriptions: []handoff.Subscription{{Name: name, Settings: handoff.Settings{Filter: name + "\n# j"}}}})
	if strings.Contains(page, "\n# j") {
		t.Errorf("a filter starts a heading:\n%s", page)
	}
	_, script, _ := strings.Cut(page, "``````sh\n")
	script, _, _ = strings.Cut(script, "``````\n")
	got, err := exec.CommandContext(t.Context(), "sh", "-c", script+`printf %s "$FERRY_SUBSCRIPTION"`).Output()
	rig.Must(t, err)
	rig.Equal(t, "the pasted value", string(got), name)
}
