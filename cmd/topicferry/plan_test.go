package main

import "testing"

func TestAMistypedVariableIsShownBeforeAnythingIsMade(t *testing.T) {
	r, sh := startSecured(t)
	writeConnection(t, r, initPassword)
	t.Setenv("TOPICFERRY_PUBSUB_PROJET", "staging")
	for _, command := range []string{"plan", "apply --yes", "acl --bridge"} {
		sh.run(command, exitOK, "TOPICFERRY_PUBSUB_PROJET: warning")
	}
}
