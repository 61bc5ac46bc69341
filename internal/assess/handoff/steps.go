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

func (r *reading) consumerSteps() (steps, wayBack []Step) {
	cutover, rollback := r.Command("cutover", "--group", r.Group, "--wait"), r.Command("rollback", "--group", r.Group)
	pulled := slices.ContainsFunc(r.sheet.Subscriptions, func(sub Subscription) bool { return sub.Settings.Delivery == Pull })
	start := Step{Text: "Start the subscriber with this sheet's values. Keep the Kafka consumers stopped, or both sides handle every record."}
	stop := Step{Text: "Stop the subscriber."}
	if !pulled {
		start.Text = "Pub/Sub delivers by itself once the cutover is done. Keep the Kafka consumers stopped, or both sides handle every record."
		stop.Text = "Leave the destination running: the rollback switches the delivery off."
	}
	finish := []Step{
		{Text: "When it says Ready, stop the Kafka consumers, and whatever would restart them. The cutover then finishes within seconds."},
		{"Once it has exited with 0, take a new sheet. Only that one has what the group had consumed.", r.Command("handoff", "--group", r.Group)},
		{Text: strings.Replace(start.Text, "this sheet's", "the new sheet's", 1)},
	}
	wayBack = []Step{
		stop,
		{"Have the group's offsets set to the first record that was not acknowledged. The command says how many records will repeat.", rollback},
		{Text: "Start the Kafka consumers. A later cutover needs a new sheet."},
	}
	switch r.sheet.phase() {
	case state.OnKafka:
		steps = append([]Step{
			{Text: "Until the cutover, let nothing read the group's subscriptions, not even for a test. On the day, hold the group's deploys."},
			{"With the Kafka consumers still running, have the cutover started.", cutover},
		}, finish...)
	case state.CuttingOver:
		steps = append([]Step{{"A cutover is under way, or was interrupted, so do not start the subscriber yet. If none is running, have it repeated.", cutover}}, finish...)
	case state.RollingBack:
		steps = []Step{
			{"A rollback is under way, or was interrupted. Keep the subscriber and the Kafka consumers stopped. If none is running, have it repeated.", rollback},
			{Text: "Start the Kafka consumers when it says that they may start. A later cutover needs a new sheet."},
		}
		wayBack = []Step{}
	case state.OnPubSub:
		steps = []Step{start}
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
			return Step{text, r.Command("wait", "--route", route, "--direction", string(direction))}
		})
	}
	if len(back) == 0 {
		steps = []Step{{Text: "Nothing that is published to Pub/Sub reaches Kafka, so every reader of the Kafka topic must move first. " + r.groupsLeft()}}
	}
	steps = append(steps, Step{Text: "Stop the producer, together with every other one that writes the same keys."})
	steps = append(steps, waits("Wait until the bridge has copied what they wrote. Go on only after exit code 0.", out, config.ToPubSub)...)
	steps = append(steps,
		Step{Text: "Start the publisher with this sheet's values. Never write a record to both sides."},
		Step{"Have the two sides compared.", r.Command(append([]string{"verify"}, routes...)...)})

	wayBack = []Step{{Text: "Stop the publisher, together with every other one that writes the same keys."}}
	wayBack = append(wayBack, waits("Wait until the bridge has copied what they published. Go on only after exit code 0.", back, config.ToKafka)...)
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
