package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/topicferry/topicferry/internal/assess/doctor"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestDoctorExitCodes(t *testing.T) {
	r, sh := startSecured(t)
	writeConnection(t, r, initPassword)
	sh.run("init --yes", exitOK)
	if text := sh.run("doctor", exitFailed, "topics/orders: does not exist", "Fix: Run topicferry apply."); !strings.HasPrefix(text, "FAIL     resources\n") {
		t.Errorf("it does not lead with the failure:\n%s", text)
	}
	sh.run("apply --yes", exitOK)
	var report doctor.Report
	rig.Must(t, json.Unmarshal([]byte(sh.run("doctor --output json", exitOK)), &report))
	if report.Status != doctor.Warn || report.Checks[1].Name != "endpoint" || report.Checks[2].Status != doctor.Pass {
		t.Errorf("%+v", report)
	}
	sh.run("doctor --route order", exitUsage, "did you mean orders")
	r.PubSub.SetOutage(true)
	sh.run("doctor", exitUnreachable, "FAIL     pubsub-connection", "Until then, unknown: pubsub-rights")
}

func TestDoctorShortensLongLists(t *testing.T) {
	check := doctor.Check{Name: "resources", Status: doctor.Fail}
	for i := range 200 {
		check.Findings = append(check.Findings, doctor.Finding{Status: doctor.Fail, Resource: fmt.Sprint("t\n", i), Message: "is missing", Fix: "Apply."})
	}
	report := doctor.Report{Checks: []doctor.Check{check}}
	if text := doctorText(report, "p", false); strings.Count(text, "is missing") != 5 || strings.Count(text, "Fix:") != 1 || !strings.Contains(text, "and 195 more") {
		t.Error(text)
	}
	if text := doctorText(report, "p", true); !strings.Contains(text, `  - t\n199: is missing`) {
		t.Error(text)
	}
}
