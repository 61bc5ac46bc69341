package main

import (
	"fmt"
	"os"
	"testing"

	"github.com/topicferry/topicferry/internal/store/note"
)

func TestPlanShowsAnEditThatOnlyAcceptEnds(t *testing.T) {
	r := newInitRig(t)
	connection := r.writeConnection(initPassword)
	write := func(ordering string) {
		r.must(os.WriteFile("topicferry.yaml", fmt.Appendf(nil,
			"%sroutes: [{name: orders, direction: to-pubsub, kafka: {topic: orders, group: ferry}, pubsub: {topic: orders}, ordering: %s}]", connection, ordering), 0o600))
	}
	write("partition")
	r.run("apply --yes", exitOK)
	noted := note.Note{Partitions: 2, Terms: note.Terms{Destination: "projects/sandbox/topics/orders", Ordering: "partition"}}
	r.CommitWithMetadata("ferry", "orders", noted.Metadata(), 1)
	r.run("plan --check", exitOK)
	r.run("accept --route orders", exitOK, "nothing was changed")

	write("key")
	r.run("plan --check", exitFailed, "ordering was partition and is now key", "topicferry accept --route orders")
	r.run("accept", exitUsage, "--route")
	r.run("accept --route order", exitUsage, "did you mean orders")
	r.run("accept --route orders", exitUsage, "new records before its old ones", "--yes")
	r.run("plan --check", exitFailed)
	r.run("accept --route orders --yes --output json", exitOK, `"from": "partition"`)
	r.run("plan --check", exitOK)
	offsets, err := r.Admin.FetchOffsets(t.Context(), "ferry")
	r.must(err)
	if after := note.Find(offsets, "orders", 0); after.Offset != 1 || after.Note.Partitions != 2 {
		t.Errorf("accept left %+v", after)
	}
}
