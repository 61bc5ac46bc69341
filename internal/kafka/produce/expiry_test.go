package produce_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/internal/kafka/produce"
	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func aged(ages ...time.Duration) (records []*kgo.Record) {
	for _, age := range ages {
		records = append(records, &kgo.Record{Value: []byte("v"), Timestamp: time.Now().Add(-age)})
	}
	return records
}

func TestOnlyWhatKafkaWouldKeepIsWritten(t *testing.T) {
	t.Parallel()
	const hour, day = time.Hour, 24 * time.Hour
	for name, c := range map[string]struct {
		// The topic keeps a day, and has this setting too.
		setting       string
		settingsErr   *kerr.Error
		present, sent []*kgo.Record
		// cure is part of the error's, if there is to be one.
		cure string
	}{
		"within the retention":      {sent: aged(22 * hour)},
		"in its last hour":          {sent: aged(day - hour/2), cure: "retention.ms"},
		"beyond it":                 {sent: aged(3*day, 2*day), cure: "LogAppendTime"},
		"with a later record":       {sent: aged(3*day, hour, 2*day)},
		"after a later record":      {present: aged(hour), sent: aged(2 * day)},
		"after one that expires":    {present: aged(day - hour/2), sent: aged(2 * day), cure: "retention.ms"},
		"without a timestamp":       {sent: []*kgo.Record{{Timestamp: time.UnixMilli(-1)}}},
		"a short retention":         {setting: "retention.ms=1200000", sent: aged(10 * time.Minute)},
		"kept for ever":             {setting: "retention.ms=-1", sent: aged(900 * day)},
		"compacted":                 {setting: "cleanup.policy=compact", sent: aged(2 * day)},
		"compacted and deleted":     {setting: "cleanup.policy=compact,delete", sent: aged(2 * day), cure: "retention.ms"},
		"the broker's times":        {setting: "message.timestamp.type=LogAppendTime", sent: aged(2 * day)},
		"hidden, and recent":        {settingsErr: kerr.TopicAuthorizationFailed, sent: aged(hour / 2)},
		"hidden, and empty":         {settingsErr: kerr.TopicAuthorizationFailed, sent: aged(2 * hour), cure: "DESCRIBE_CONFIGS"},
		"hidden, after an outage":   {settingsErr: kerr.TopicAuthorizationFailed, present: aged(5 * hour), sent: aged(5 * hour)},
		"a service that has none":   {settingsErr: kerr.InvalidRequest, sent: aged(2 * day)},
		"young, so nobody is asked": {settingsErr: kerr.UnknownServerError, sent: aged(-hour)},
	} {
		t.Run(name, func(t *testing.T) {
			r := newFixture(t, kgo.NoCompression())
			settings := map[string]string{"retention.ms": "86400000"}
			if key, value, ok := strings.Cut(c.setting, "="); ok {
				settings[key] = value
			}
			rig.Must(t, r.CreateTopic("aging", 1, settings))
			application := r.shared.NewClient(kgo.DefaultProduceTopic("aging"))
			rig.Must(t, application.ProduceSync(r.ctx, c.present...).FirstErr())
			if c.settingsErr != nil {
				r.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.DescribeConfigs}, Err: c.settingsErr, Count: -1})
			}
			s, want := r.Producer("aging").Sequence(0), len(c.present)
			s.Load(c.sent)
			if c.cure == "" {
				r.resend(s)
				want += len(c.sent)
			} else if expired := s.Send(r.ctx, always); !errors.Is(expired, produce.ErrExpired) || !strings.Contains(problem.As(expired).Cure, c.cure) {
				t.Errorf("the error is %v", expired)
			}
			if got := r.PartitionInfo("aging", 0).HighWatermark; got != int64(want) {
				t.Errorf("the topic has %d records, want %d", got, want)
			}
		})
	}
}

func TestNothingOldIsWrittenWhileTheSettingsFailToCome(t *testing.T) {
	r := newFixture(t, kgo.NoCompression())
	fault := r.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.DescribeConfigs}, Err: kerr.UnknownServerError, Count: -1})
	s := r.Producer("orders").Sequence(0)
	s.Load(aged(time.Hour))
	if err := s.Send(r.ctx, always); !errors.Is(err, kerr.UnknownServerError) {
		t.Errorf("the error is %v", err)
	}
	r.want("orders", 0, "")
	fault.Remove()
	r.resend(s)
	r.want("orders", 0, "v")
}
