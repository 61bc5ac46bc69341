package harness

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// Addr waits until the process listens, and returns the host:port of its metrics, probes and status page.
// By then it also handles signals.
func (p *Process) Addr() string {
	p.t.Helper()
	return p.loggedAddress("listening")
}

// PushAddr waits until the process takes pushes, and returns that listener's host:port.
func (p *Process) PushAddr() string {
	p.t.Helper()
	return p.loggedAddress("listening for push")
}

func (p *Process) loggedAddress(message string) string {
	p.t.Helper()
	var entry struct{ Address string }
	must(p.t, json.Unmarshal([]byte(p.AwaitLog(strconv.Quote(message))), &entry), "read the address from the log")
	return entry.Address
}

// Metric sums the series of a metric that have all the labels, each written name="value".
// It is an error if there is none.
func (p *Process) Metric(name string, labels ...string) (float64, error) {
	p.t.Helper()
	client := http.Client{Timeout: Timeout}
	response, err := client.Get("http://" + p.Addr() + "/metrics")
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err
	}
	sum, found := 0.0, false
	for line := range strings.Lines(string(text)) {
		lacks := func(label string) bool { return !strings.Contains(line, label) }
		if !strings.HasPrefix(line, name+"{") && !strings.HasPrefix(line, name+" ") || slices.ContainsFunc(labels, lacks) {
			continue
		}
		value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
		if err != nil {
			return 0, err
		}
		sum, found = sum+value, true
	}
	if !found {
		return 0, fmt.Errorf("%v has no metric %s%v", p, name, labels)
	}
	return sum, nil
}

// AwaitMetric waits until Metric reaches at least the given value.
func (p *Process) AwaitMetric(least float64, name string, labels ...string) {
	p.t.Helper()
	p.Eventually(func() error {
		value, err := p.Metric(name, labels...)
		if err == nil && value < least {
			err = fmt.Errorf("%v has %s%v at %v, want at least %v", p, name, labels, value, least)
		}
		return err
	})
}

// AwaitState waits until a route is running, retrying, held or halted in at least one direction.
func (p *Process) AwaitState(route, state string) {
	p.t.Helper()
	p.AwaitMetric(1, "topicferry_route_state", fmt.Sprintf("route=%q", route), fmt.Sprintf("state=%q", state))
}

// AwaitDelivery waits until the process has delivered a record on a route.
func (p *Process) AwaitDelivery(route string) {
	p.t.Helper()
	p.AwaitMetric(1, "topicferry_records_total", fmt.Sprintf("route=%q", route), `outcome="delivered"`)
}
