package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/repair/snapshot"
	"github.com/topicferry/topicferry/internal/store/state"
	"github.com/topicferry/topicferry/internal/ui/units"
)

func seekPlanText(s *snapshot.Seek, now time.Time) string {
	var target string
	if s.Time != nil {
		target = utcText(*s.Time) + ", by publish time"
	} else {
		target = "the snapshot " + pubsub.ShortName(s.Snapshot.Name)
	}
	lines := append(seekEffectLines(s), seekRetentionLines(s, now)...)
	lines = append(lines, seekRoleLines(s)...)
	if s.Safety != "" {
		lines = append(lines, fmt.Sprintf("First take the snapshot %s, which undoes the seek for up to 7 days. Pub/Sub bills its storage.", pubsub.ShortName(s.Safety)))
	} else {
		lines = append(lines, "No snapshot is taken, so the seek cannot be undone.")
	}
	return fmt.Sprintf("Seek %s to %s.\n  %s\n", s.Subscription, target, strings.Join(lines, "\n  "))
}

func seekEffectLines(s *snapshot.Seek) (lines []string) {
	if c := s.Counts; c != nil {
		repeat := "Repeat " + units.Count(c.Repeat, "message") + "."
		if c.RepeatIsLeast {
			repeat = "Repeat at least " + units.Count(c.Repeat, "message") + ". The acked ones that only the subscription retains cannot be counted."
		}
		lines = append(lines, repeat, "Keep "+units.Count(c.Keep, "unacked message")+".")
	} else {
		repeated := "every message that is retained from then on"
		if s.Snapshot != nil {
			repeated = "every message that was unacked in the snapshot, or published since"
		}
		lines = append(lines, "Repeat "+repeated+". There are no counts: "+strings.TrimSuffix(s.NotCounted, ".")+".")
	}
	switch {
	case s.Purges == snapshot.PurgesNothing:
		return append(lines, "Purge nothing.")
	case s.Counts != nil && s.Counts.Purge > 0:
		return append(lines, "PURGE "+units.Count(s.Counts.Purge, "unacked message")+", which will never be delivered.")
	case s.OldestUnacked != nil:
		return append(lines, "PURGE unacked messages, which will never be delivered. The oldest is from "+utcText(*s.OldestUnacked)+".")
	case s.Time != nil:
		return append(lines, "PURGE any unacked message from before then. Pub/Sub did not show that there is none.")
	default:
		return append(lines, "PURGE any unacked message that the snapshot does not hold. Pub/Sub did not show that there is none.")
	}
}

func seekRetentionLines(s *snapshot.Seek, now time.Time) []string {
	const instead = " To send older records from Kafka, run replay without --subscription."
	switch reach := time.Duration(s.RetentionSeconds) * time.Second; {
	case s.Time == nil || !s.Time.Before(now):
		return nil
	case reach == 0:
		return []string{"Warning: neither the topic nor the subscription retains acked messages, so seeking back restores nothing." + instead}
	case s.Time.Before(now.Add(-reach)):
		return []string{"Warning: acked messages are retained for " + units.Span(reach) + ", so older ones do not come back." + instead}
	default:
		return nil
	}
}

func seekRoleLines(s *snapshot.Seek) (lines []string) {
	purges := s.Purges != snapshot.PurgesNothing
	switch s.Use {
	case snapshot.ByBridge:
		lines = append(lines, fmt.Sprintf("This is route %s's own subscription. Repeated messages reach Kafka again, as duplicates with the same ferry_id,", s.Route),
			"after any newer records of their keys, and every consumer group reads them.",
			"Messages that came from the route's Kafka topic are counted here, but never written back.")
		if purges {
			lines = append(lines, "Purged messages never reach Kafka, unless a running bridge already holds them.")
		}
	case snapshot.ByConsumer:
		lines = append(lines, map[state.Phase]string{
			state.OnKafka:  fmt.Sprintf("Group %s is still on Kafka. Its cutover will position this subscription anew.", s.Group),
			state.OnPubSub: fmt.Sprintf("Group %s reads this subscription. A rollback takes what is unacked here as unconsumed, and the rest as consumed.", s.Group),
			"":             fmt.Sprintf("This is group %s's subscription. The state topic is missing or not ours to read, so a cutover under way would go unnoticed.", s.Group),
		}[s.Phase])
	case snapshot.ForDeadLetters:
		lines = append(lines, fmt.Sprintf("This subscription keeps route %s's dead letters.", s.Route))
		if purges {
			lines = append(lines, "A purged letter may be the only copy of its record.")
		}
	}
	return lines
}
