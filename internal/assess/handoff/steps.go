package handoff

import (
	"slices"
	"strings"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/lists"
	"github.com/topicferry/topicferry/internal/store/state"
)

// phase is that of the group's subscription which is furthest from done.
func (s *Sheet) phase() state.Phase {
	for _, phase := range []state.Phase{UnknownPhase, state.RollingBack, state.CuttingOver, state.OnKafka} {
		if slices.ContainsFunc(s.Subscriptions, func(sub Subscription) bool { return sub.Phase == phase }) {
			return phase
		}
	}
	return state.OnPubSub
}

// byDelivery joins those of three texts that apply to any of the group's subscriptions.
func (s *Sheet) byDelivery(pulled, pushed, withoutLibrary string) string {
	var texts [3]string
	for _, sub := range s.Subscriptions {
		switch {
		case !sub.Settings.UsesLibrary():
			texts[2] = withoutLibrary
		case sub.Settings.Type == Push:
			texts[1] = pushed
		default:
			texts[0] = pulled
		}
	}
	return strings.Join(strings.Fields(strings.Join(slices.Compact(texts[:]), " ")), " ")
}

func (r *reading) consumerSteps() (steps, wayBack []Step) {
	cutover, rollback := r.Command("cutover", "--group", r.Group, "--wait"), r.Command("rollback", "--group", r.Group)
	start := func(sheet string) Step {
		return Step{Text: r.sheet.byDelivery("Start the subscriber with "+sheet+" values.", "Give the endpoint "+sheet+" values, and let it accept messages.",
			"Pub/Sub now delivers by itself.") + " Keep the Kafka consumers stopped, or both sides handle every record."}
	}
	var prepare []Step
	if text := r.sheet.byDelivery("", "The cutover itself switches push on, before there is a FERRY_CONSUMED. So deploy the endpoint without one, and have it answer "+
		"every request with an error until it gets one. Pub/Sub sends those messages again, so none is lost unless a dead-letter policy's attempts run out.", ""); text != "" {
		prepare = []Step{{Text: text}}
	}
	const newSheet, leave = "Only that one has what the group had consumed.", "Leave the destination running: the rollback switches the delivery off."
	finish := []Step{
		{Text: "When it says Ready, stop the Kafka consumers, and whatever would restart them. The cutover then finishes within seconds."},
		{"Once it has exited with 0, take a new sheet. " + r.sheet.byDelivery(newSheet, newSheet, "It says how many records may repeat."), r.Command("handoff", "--group", r.Group)},
		start("the new sheet's"),
	}
	wayBack = []Step{
		{Text: r.sheet.byDelivery("Stop the subscriber.", leave, leave)},
		{"Have the group's offsets set to the first record that was not acknowledged. The command says how many records will repeat.", rollback},
		{Text: "Start the Kafka consumers. A later cutover needs a new sheet."},
	}
	switch r.sheet.phase() {
	case state.OnKafka:
		steps = slices.Concat(prepare, []Step{
			{Text: "Until the cutover, let nothing read the group's subscriptions, not even for a test. On the day, hold the group's deploys."},
			{"With the Kafka consumers still running, have the cutover started. Flink, Spark and others that never join their group must instead stop first, " +
				"and need --stopped in place of --wait: see docs/guide/migration.md#flink-and-spark.", cutover},
		}, finish)
	case state.CuttingOver:
		steps = slices.Concat(prepare, []Step{{"A cutover is under way, or was interrupted, so start no subscriber yet. If none is running, have it repeated, with --stopped if it had that.", cutover}}, finish)
	case state.RollingBack:
		steps = []Step{
			{"A rollback is under way, or was interrupted. Keep the subscriber and the Kafka consumers stopped. If none is running, have it repeated.", rollback},
			{Text: "Start the Kafka consumers when it says that they may start. A later cutover needs a new sheet."},
		}
		wayBack = []Step{}
	case state.OnPubSub:
		steps = []Step{start("this sheet's")}
	default:
		steps = []Step{{"It is not known where the group stands, so start and stop nothing. Have the problems mended, and take a new sheet.", r.Command("handoff", "--group", r.Group)}}
	}
	return steps, wayBack
}

func (r *reading) producerSteps(pairs []pair) (steps, wayBack []Step) {
	var out, back, routes []string
	for _, p := range pairs {
		if p.Route.Publishes() {
			out = append(out, p.Route.Name)
		}
		if p.back != nil {
			back = append(back, p.back.Route.Name)
		}
		routes = append(routes, "--route", p.Route.Name)
	}
	waits := func(text string, names []string, direction config.Direction) []Step {
		return lists.Map(names, func(route string) Step {
			return Step{text + " If it names dead letters, have them redriven, and repeat it. Go on only after exit code 0.", r.Command("wait", "--route", route, "--direction", string(direction))}
		})
	}
	if len(back) == 0 {
		steps = []Step{{Text: "Nothing that is published to Pub/Sub reaches Kafka, so every reader of the Kafka topic must move first. " + r.groupsLeft()}}
	}
	steps = append(steps,
		Step{"Take a fresh sheet, and use its values. Add no partitions to the Kafka topic until all its producers have moved.", r.Command("handoff", "--topic", r.sheet.KafkaTopic)},
		Step{Text: "Stop the producer, together with every other one that writes the same keys."})
	steps = append(steps, waits("Wait until the bridge has copied what they wrote.", out, config.ToPubSub)...)
	steps = append(steps,
		Step{Text: "Start the publisher with the fresh sheet's values. Never write a record to both sides."},
		Step{"Have the two sides compared.", r.Command(append([]string{"verify"}, routes...)...)})

	wayBack = []Step{{Text: "Stop the publisher, together with every other one that writes the same keys."}}
	wayBack = append(wayBack, waits("Wait until the bridge has copied what they published.", back, config.ToKafka)...)
	last := Step{Text: "Start the Kafka producer."}
	if len(back) == 0 {
		last.Text += " Kafka will lack what was published meanwhile, so no group can go back before it has handled that."
	}
	return steps, append(wayBack, last)
}

func (r *reading) groupsLeft() string {
	var left []string
	for _, topic := range r.sheet.Topics {
		for _, group := range topic.Groups {
			if group.Phase != state.OnPubSub {
				left = append(left, group.Name+" ("+string(group.Phase)+")")
			}
		}
	}
	if len(left) == 0 {
		return "No group in the bridge's config is left on Kafka. See that nothing else reads there."
	}
	return "Do not go on until these groups are cut over: " + strings.Join(left, ", ") + "."
}
