package monitor

import (
	"bufio"
	"fmt"
	"strconv"
	"strings"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/internal/lists"
)

// routeMetrics are written as text directly. The client library makes an object of each series, and sorts them,
// which takes half a second of CPU for 2,000 routes.
var routeMetrics = []struct {
	name, kind, help string
	write            func(routeSeries)
}{
	{"ack_failures_total", "counter", "Failed commits, acks and lease extensions.", func(s routeSeries) { s.value(float64(s.AckFailures)) }},
	{"bytes_total", "counter", "Key and value bytes of settled records, by outcome.", func(s routeSeries) {
		s.outcomes(func(c health.Count) int64 { return c.Bytes })
	}},
	{"lag_records", "gauge", "Unsettled offsets of this replica's partitions; towards Kafka, the messages in hand.", func(s routeSeries) { s.value(float64(s.LagRecords)) }},
	{"lag_seconds", "gauge", "Age of the oldest unsettled record by its source timestamp.", func(s routeSeries) { s.value(s.LagSeconds) }},
	{"latency_seconds", "histogram", "Time from reading a record to the destination's confirmation.", routeSeries.latency},
	{"oldest_unsettled_seconds", "gauge", "Time since the bridge first read its oldest unsettled record.", func(s routeSeries) { s.value(s.OldestUnsettledSeconds) }},
	{"partitions", "gauge", "Kafka partitions that this replica reads.", func(s routeSeries) { s.value(float64(s.Partitions)) }},
	{"records_total", "counter", "Settled records, by outcome.", func(s routeSeries) { s.outcomes(func(c health.Count) int64 { return c.Records }) }},
	{"retries_total", "counter", "Attempts that failed and were repeated.", func(s routeSeries) { s.value(float64(s.Retries)) }},
	{"route_state", "gauge", "1 for the route's state, 0 for the others.", func(s routeSeries) {
		for _, state := range states {
			s.line(oneIf(s.State == state), "{", s.direction, ",", s.route, `,state="`, string(state), `"}`)
		}
	}},
	{"streams", "gauge", "Pub/Sub streams that this replica reads.", func(s routeSeries) { s.value(float64(s.Streams)) }},
	{"warnings", "gauge", "Problems that do not stop the route.", func(s routeSeries) {
		s.value(float64(lists.Count(s.Problems, func(problem health.Problem) bool { return problem.State == health.Running })))
	}},
}

var labelEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// routeSeries writes one route's series of one metric.
type routeSeries struct {
	*health.RouteStatus
	out  *bufio.Writer
	name string
	// direction and route are labels with their values.
	direction, route string
}

func writeRoutes(out *bufio.Writer, routes []health.RouteStatus) {
	all := make([]routeSeries, len(routes))
	for i := range routes {
		all[i] = routeSeries{
			RouteStatus: &routes[i], out: out, direction: `direction="` + string(routes[i].Direction) + `"`,
			route: `route="` + labelEscaper.Replace(strings.ToValidUTF8(routes[i].Name, "\uFFFD")) + `"`,
		}
	}
	for _, metric := range routeMetrics {
		name := "topicferry_" + metric.name
		fmt.Fprintf(out, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", name, metric.help, metric.kind)
		for _, s := range all {
			s.name = name
			metric.write(s)
		}
	}
}

// line writes the metric's name, the parts and the value. A failure stays in the writer.
func (s routeSeries) line(value float64, parts ...string) {
	line := append(s.out.AvailableBuffer(), s.name...)
	for _, part := range parts {
		line = append(line, part...)
	}
	_, _ = s.out.Write(append(strconv.AppendFloat(append(line, ' '), value, 'g', -1, 64), '\n'))
}

func (s routeSeries) value(value float64) { s.line(value, "{", s.direction, ",", s.route, "}") }

func (s routeSeries) outcomes(pick func(health.Count) int64) {
	outcome := func(name string, count health.Count) {
		s.line(float64(pick(count)), "{", s.direction, `,outcome="`, name, `",`, s.route, "}")
	}
	outcome("delivered", s.Delivered)
	outcome("dead_lettered", s.DeadLettered)
	outcome("echo", s.Echoes)
	outcome("dropped", s.Dropped)
}

func (s routeSeries) latency() {
	bucket := func(bound string, count uint64) {
		s.line(float64(count), "_bucket{", s.direction, ",", s.route, `,le="`, bound, `"}`)
	}
	for _, b := range s.Latency.Buckets {
		bucket(strconv.FormatFloat(b.UpToSeconds, 'g', -1, 64), b.Count)
	}
	bucket("+Inf", s.Latency.Count)
	s.line(s.Latency.SumSeconds, "_sum{", s.direction, ",", s.route, "}")
	s.line(float64(s.Latency.Count), "_count{", s.direction, ",", s.route, "}")
}
