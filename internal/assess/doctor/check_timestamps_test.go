package doctor_test

import "github.com/topicferry/topicferry/internal/assess/doctor"

func init() {
	eventTimes := func(w *world) { w.edit("group: ferry", "group: ferry, timestamp_attribute: at") }
	cases = append(cases, []spoiling{
		{"old-timestamps", doctor.Warn, "keeps event times", eventTimes},
		{"old-timestamps", doctor.Warn, "an older backlog", func(w *world) { w.set("orders", "retention.ms", "3600000") }},
		{"old-timestamps", doctor.Pass, "the broker's times", func(w *world) {
			eventTimes(w)
			w.set("orders", "message.timestamp.type", "LogAppendTime")
		}},
		{"old-timestamps", doctor.Unknown, "DESCRIBE_CONFIGS", func(w *world) { w.becomeKafkaUser("DESCRIBE_CONFIGS orders") }},
	}...)
}
