package main

import (
	"fmt"
	"os"
	"testing"

	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/internal/store/note"
)

func TestPlanShowsAnEditThatOnlyAcceptEnds(t *testing.T) {
	r, sh := startSecured(t)
	connection := writeConnection(t, r, initPassword)
	write := func(ordering string) {
		rig.Must(t, os.WriteFile("topicferry.yaml", fmt.Appendf(nil,
			"%sroutes: [{name: orders, direction: to-pubsub, kafka: {topic: orders, group: ferry}, pubsub: {topic: orders}, ordering: %s}]", connection, ordering), 0o600))
	}
	write("partition")
	sh.run("apply --yes", exitOK)
	noted := note.Note{Partitions: 2, Terms: note.Terms{Destination: "projects/sandbox/topics/orders", Ordering: "partition"}}
	r.CommitWithMetadata("ferry", "orders", noted.Metadata(), 1)
	sh.run("plan --check", exitOK)
	sh.run("accept --route orders", exitOK, "nothing was changed")

	write("key")
	sh.run("plan --check", exitFailed, "ordering was partition and is now key", "topicferry accept --route orders")
	sh.run("accept", exitUsage, "--route")
	sh.run("accept --route order", exitUsage, "did you mean orders")
	sh.run("accept --route orders", exitUsage, "new records before its old ones", "--yes")
	sh.run("plan --check", exitFailed)
	sh.run("accept --route orders --yes --output json", exitOK, `"from": "partition"`)
	sh.run("plan --check", exitOK)
	offsets, err := r.Admin.FetchOffsets(t.Context(), "ferry")
	rig.Must(t, err)
	if after := note.Find(offsets, "orders", 0); after.Offset != 1 || after.Note.Partitions != 2 {
		t.Errorf("accept left %+v", after)
	}
}
