package progress

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/store/state"
	"github.com/topicferry/topicferry/internal/ui/terminal"
	"github.com/topicferry/topicferry/internal/ui/units"
)

func (e *evidence) judge(link config.Link) Topic {
	t := Topic{Route: link.Route.Name, Name: link.KafkaTopic, Groups: []Group{}, Labels: link.Route.Labels, PubSubTopic: link.PubSubTopic}
	last, verifyErr := e.verified(link) // objectToMemory reports the error
	t.Verified, t.Causes.VerifyUnread = last, verifyErr != nil
	switch {
	case e.retired(link):
		e.judgeRetired(&t, link)
		return t
	case e.unconfirmed[link] != nil:
		e.judgeUnconfirmed(&t, link)
		return t
	case last != nil:
		t.WrittenSinceVerify = e.writtenSince(link, last)
	}
	against := e.objectionsTo(link.KafkaTopic)
	t.Retire, t.Letters = against.verdict(), e.letters(link)
	t.Causes.Strangers, t.Causes.Others = against.strangers, against.besideStrangers()
	if link.Route.Publishes() {
		e.judgeRunning(&t, link, against)
	} else {
		t.Phase, t.Next = FeedingKafka, "Keep this route for as long as anything reads the topic in Kafka."
		t.Producers = Producers{Writing: CannotTell, Detail: "not looked for on a to-kafka route"}
	}
	if link.Route.Retired {
		t.trouble(OnlyMarked, "The route is marked `retired: true` and is no longer copied, but retire has not ended it. Run "+
			command("retire --route", t.Route)+". "+e.ifRetireRefuses(link))
		if t.Phase == Retirable { // which would count as done
			t.Phase = WindingDown
		}
	}
	// An entry that has lapsed stops nothing, and must not hide another urgent step.
	if begun, _ := entry(e, state.Retirements, link); begun != nil && (begun.Stops(e.now) || !t.Urgent) {
		t.trouble(Retiring, "A retirement has begun and has not ended. Unless it is still running, repeat "+command("retire --route", t.Route)+".")
	}
	return t
}

// ifRetireRefuses allows for a route that was retired under an earlier state topic, and so has lost its offsets.
func (e *evidence) ifRetireRefuses(link config.Link) string {
	if !link.Route.Publishes() || slices.ContainsFunc(e.tails[link], (*tail).begun) {
		return "If that refuses, take the mark out, and roll that config out."
	}
	return "No offsets of the bridge show on the topic, so taking the mark out copies the whole topic again: do that only if it was never copied. " +
		"If it was retired before and retire refuses, keep the mark, and repeat retire once you have deleted the Kafka topic."
}

func (t *Topic) trouble(cause Trouble, step string) {
	t.Urgent, t.Causes.Trouble, t.Next = true, cause, step
}

// judgeUnconfirmed says nothing of the topic itself, since a retirement removes the evidence.
func (e *evidence) judgeUnconfirmed(t *Topic, link config.Link) {
	why := e.whyUnconfirmed(link)
	t.Phase, t.Urgent, t.Next = Unknown, true, AskDoctor+" The "+why+"."
	t.Retire = Retirement{Answer: CannotTell, Reasons: []string{why}}
	t.Producers = Producers{Writing: CannotTell, Detail: "not looked for on a route that is marked as retired"}
	if !link.Route.Publishes() {
		return
	}
	for _, consumer := range link.Route.Consumers {
		t.Groups = append(t.Groups, e.judgeGroup(link, consumer))
	}
}

// judgeRetired needs nothing from Kafka, where the topic and our entries may be gone.
func (e *evidence) judgeRetired(t *Topic, link config.Link) {
	t.Phase, t.Retire = Retired, Retirement{Answer: Yes, Reasons: []string{}}
	t.Producers = Producers{Writing: CannotTell, Detail: "not looked for on a retired route"}
	_, exists := e.view.Topics[t.Name]
	switch {
	case !link.Route.Retired:
		t.Next = "Roll out the config that marks the route `retired: true`. If there is none, repeat " + command("retire --route", t.Route) + "."
	case !e.ended[link]:
		t.Next = "None. Only the config says that it is retired, as " + e.noState + ". Keep the route in the config."
	case slices.ContainsFunc(e.links[t.Name], func(other config.Link) bool { return !e.retired(other) }):
		t.Next = "Keep the Kafka topic: another route still uses it."
	case exists:
		t.Next = "Delete the Kafka topic when you no longer want its records. Keep the route in the config."
	default:
		t.Next = "None. Keep the route in the config."
	}
	if !link.Route.Publishes() {
		return
	}
	for _, consumer := range link.Route.Consumers {
		g := e.newGroup(link, consumer)
		g.Phase = state.OnPubSub
		if handover, err := e.handover(link, consumer); err == nil && handover.Phase == state.OnPubSub {
			g.Since = handover.Time.UTC()
		}
		t.Groups = append(t.Groups, g)
	}
}

func (e *evidence) judgeRunning(t *Topic, link config.Link, against *objections) {
	t.Producers = e.producers(link)
	for _, consumer := range link.Route.Consumers {
		t.Groups = append(t.Groups, e.judgeGroup(link, consumer))
	}
	switch logErr, bridgeErr := e.logErr(t.Name), e.groups[link.Group].offsetsErr; {
	case link.Refused != nil:
		t.Phase, t.Next = NotStarted, "Mend the config: "+link.Refused.Error()
	case logErr != nil:
		t.Phase, t.Next = Unknown, AskDoctor+" The topic cannot be read: "+kafka.Why(logErr)+"."
	case bridgeErr != nil:
		t.Phase, t.Next = Unknown, AskDoctor+" The bridge's offsets cannot be read: "+kafka.Why(bridgeErr)+"."
	default:
		e.judgeProgress(t, link, against)
		return
	}
	t.Urgent = true
}

func (e *evidence) judgeProgress(t *Topic, link config.Link, against *objections) {
	var lag int64
	var begun, backlog bool
	var blocked string
	for number, p := range e.tails[link] {
		if p.OpenTransaction() && p.Firsts[0].Offset > p.StableEnd && blocked == "" { // a young transaction is normal
			blocked = fmt.Sprintf("A transaction that is open at offset %d of partition %d holds back every record after it: have its producer commit or abort it.", p.StableEnd, number)
		}
		lag += max(p.HighWatermark-p.uncommitted(), 0)
		begun = begun || p.begun()
		backlog = backlog || p.farBehind() && (p.uncopied() || p.cursor.Err != nil)
	}
	t.Lag = &lag
	bridge := e.groups[link.Group]
	stopped := bridge.membersErr == nil && bridge.members[t.Name] == 0
	interrupted, waiting, unknown := t.firstGroupIn(state.CuttingOver, state.RollingBack), t.firstGroupIn(state.OnKafka), t.firstGroupIn(groupUnknown)
	someMoved := interrupted != nil || t.GroupsOnPubSub() > 0
	verify := command("verify --route", t.Route)
	t.Urgent = unknown != nil || interrupted != nil

	switch {
	case unknown != nil:
		t.Phase, t.Next = Unknown, unknown.Next
	case interrupted != nil:
		t.Phase, t.Next = MovingGroups, interrupted.Next
	case !someMoved && stopped && !begun && len(bridge.members) > 0:
		t.Phase, t.Next = NotStarted, "Run `topicferry apply`. No replica reads the topic yet: "+bridge.howToStart()
	case !someMoved && stopped && !begun:
		t.Phase, t.Next = NotStarted, "Run `topicferry apply`, then `topicferry run`."
	case !someMoved && backlog:
		t.Phase, t.Next = Backfilling, "Wait for the bridge to catch up, then run "+verify+"."
	case !someMoved && waiting != nil:
		t.Phase, t.Next = Mirrored, t.afterVerify(waiting.Next)
	case waiting != nil:
		t.Phase, t.Next = MovingGroups, waiting.Next
	case t.Retire.Answer == Yes:
		t.Phase, t.Next = Retirable, "Run "+command("retire --route", t.Route)+"."
		if t.WrittenSinceVerify == Yes {
			t.Next = "Producers wrote after the last verify: repeat " + verify + ". " + t.Next
		}
	case t.Producers.Writing == No:
		first := against.all()[0]
		t.Phase, t.Next = WindingDown, strings.TrimSpace("Before you retire the topic: "+first.reason+". "+first.step)
	case !someMoved:
		t.Phase, t.Next = Mirrored, t.afterVerify("List the topic's groups under `consumers`; if it has none, move its producers. "+howToMove(link))
	default:
		t.Phase, t.Next = MovingProducers, e.producersStep(link, t.Producers)
	}

	// Something that is unsafe or stuck at present takes the place of the phase's own next step.
	if i := slices.IndexFunc(t.Groups, func(g Group) bool { return g.Phase == state.OnPubSub && g.Next != "" }); i >= 0 {
		t.Urgent, t.Next = true, t.Groups[i].Next
	} else if stopped && t.Phase != NotStarted && t.Phase != Retirable && t.Phase != Unknown {
		t.trouble(NoBridge, "No replica reads the topic: "+bridge.howToStart())
	} else if blocked != "" && interrupted == nil && unknown == nil {
		t.trouble(OpenTransaction, blocked)
	} else if t.differs() && !t.Urgent && slices.Contains([]Phase{Mirrored, MovingGroups, MovingProducers, WindingDown}, t.Phase) {
		t.Urgent, t.Next = true, "The last verify found differences, so move nothing more yet. "+mendDifferences(link)
	}

	// Only a route that copies back lets producers move before the groups.
	mayMove := link.Route.Direction == config.Both || waiting == nil && interrupted == nil
	if ordering := link.Route.Ordering; ordering.NamesPartition() && mayMove && t.Producers.Writing != No && t.Phase != NotStarted && t.Phase != Unknown {
		t.Next += fmt.Sprintf(" Under `ordering: %s`, a producer that moves must use the route's ordering key: see `topicferry handoff --topic %s`.",
			ordering, terminal.ShellWord(t.Name))
	}
}

// howToStart is the step for a topic that no member of the bridge's group reads.
func (g *kafkaGroup) howToStart() string {
	if len(g.members) > 0 {
		return "the bridge reads only others. Roll this config out, and see in `topicferry plan` whether an edit holds the topic."
	}
	return "start `topicferry run`."
}

// command sets a topicferry command between backquotes, with the value of its last flag.
func command(words, value string) string {
	return "`topicferry " + words + " " + terminal.ShellWord(value) + "`"
}

func (t Topic) differs() bool { return t.Verdict() == Different }

// afterVerify puts a verify before a step, unless the last one found the whole copy the same.
func (t Topic) afterVerify(step string) string {
	verify := command("verify --route", t.Route)
	switch t.Verdict() {
	case NeverVerified:
		return "Check the copy with " + verify + ". " + step
	case Unverifiable:
		return "The last verify could not tell: repeat " + verify + ". " + step
	case PartlySame:
		return "The last verify covered only a part: check the rest with " + verify + ". " + step
	}
	return step
}

// StepOf returns the next step of one of the topic's groups. One that has yet to move waits for the topic.
func (t Topic) StepOf(group Group) string {
	switch {
	case group.Phase != state.OnKafka:
		return cmp.Or(group.Next, "None: the group is on Pub/Sub.")
	case t.Urgent, t.Phase == NotStarted, t.Phase == Backfilling:
		return t.Next
	}
	return t.afterVerify(group.Next)
}

func mendDifferences(link config.Link) string {
	return "Mend what " + command("verify --route", link.Route.Name) + " shows, and run it again."
}

func (t Topic) firstGroupIn(phases ...state.Phase) *Group {
	if i := slices.IndexFunc(t.Groups, func(g Group) bool { return slices.Contains(phases, g.Phase) }); i >= 0 {
		return &t.Groups[i]
	}
	return nil
}

func (e *evidence) producersStep(link config.Link, producers Producers) string {
	wait := howToMove(link) + " Kafka must then see no producer for " + units.Span(e.now.Sub(e.quietSince)) + "."
	switch {
	case producers.Writing == CannotTell:
		return "Move any remaining producers to Pub/Sub. " + wait
	case link.Route.Direction != config.Both:
		return "Set `direction: both` to keep a way back, then move the producers to Pub/Sub. " + wait
	default:
		return "Move the producers to Pub/Sub. " + wait
	}
}

// howToMove is what keeps a moved producer's records behind those that it wrote to Kafka.
func howToMove(link config.Link) string {
	return "Stop each, run `topicferry wait --route " + terminal.ShellWord(link.Route.Name) + " --direction to-pubsub`, then start it on Pub/Sub."
}

func (e *evidence) newGroup(link config.Link, consumer config.Consumer) Group {
	subscription := e.cfg.PubSub.SubscriptionName(consumer.Subscription, link.KafkaTopic)
	return Group{Name: consumer.Group, Subscription: subscription, TopicsLeft: e.left[consumer.Group]}
}

func (e *evidence) judgeGroup(link config.Link, consumer config.Consumer) Group {
	name := consumer.Group
	g := e.newGroup(link, consumer)
	if found := e.groups[name]; found.membersErr == nil {
		g.Members = new(found.members[link.KafkaTopic])
	}
	handover, err := e.handover(link, consumer)
	if err != nil {
		g.Phase, g.Next = groupUnknown, fmt.Sprintf(AskDoctor+" The phase of group %s cannot be read: %s.", name, kafka.Why(err))
		return g
	}
	g.Phase, g.Since = handover.Phase, handover.Time.UTC()
	cutover, rollback := command("cutover --group", name), command("rollback --group", name)
	switch {
	case g.Phase == state.CuttingOver && handover.Positioned:
		g.Next = fmt.Sprintf("Keep the consumers of %s stopped. Unless it is still running, repeat %s.", name, cutover)
	case g.Phase == state.CuttingOver:
		g.Next = fmt.Sprintf("Do not start the subscriber of %s yet. Unless it is still running, repeat %s.", name, cutover)
	case g.Phase == state.RollingBack && handover.Rollback != nil && handover.Rollback.OffsetsSet:
		g.Next = fmt.Sprintf("The Kafka consumers of %s may start. Repeat %s to switch its subscription's delivery off.", name, rollback)
	case g.Phase == state.RollingBack:
		g.Next = fmt.Sprintf("Keep the consumers of %s stopped. Unless it is still running, repeat %s.", name, rollback)
	case g.Phase == state.OnKafka && g.Members != nil && *g.Members == 0: // Flink and Spark run without members.
		g.Next = fmt.Sprintf("To move group %s, make sure that its consumers are stopped, and run %s.", name, cutover)
	case g.Phase == state.OnKafka:
		g.Next = fmt.Sprintf("To move group %s, run %s --wait`, and stop its consumers when that says so.", name, strings.TrimSuffix(cutover, "`"))
	case e.backOnKafka(link.KafkaTopic, handover):
		g.Next = fmt.Sprintf("Group %s has read Kafka since its cutover, so records may be handled twice. "+
			"Stop its Kafka consumers; then delete its offsets to stay on Pub/Sub, or run %s.", name, rollback)
	}
	return g
}
