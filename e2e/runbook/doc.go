// Package runbook plays the guide's migration with the built binary, on Apache Kafka, against Google's Pub/Sub emulator
// and against the command sandbox. Its tests need the build tag runbook; docs/internals/testing.md describes them.
package runbook
