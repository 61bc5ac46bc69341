package continuity

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/lists"
	"github.com/topicferry/topicferry/internal/store/state"
)

// groupsPerRequest bounds the size of an answer.
const groupsPerRequest = 500

// knowledge is what the links of one review have in common, so that thousands cost little more than one.
type knowledge struct {
	client *kgo.Client
	// fetches and formers hold a function for each group, which asks Kafka at most once.
	fetches, formers sync.Map
	positions        func() state.Index[state.Position]
	entries          func() state.Index[state.LinkEntry]
	// links are all that the config has for the reviewed Kafka topics, by topic.
	links func() map[string][]config.Link
}

type fetched struct {
	commits kadm.OffsetResponses
	err     error
}

// A former is a group that a link has left. Its commits were read after its members, so they are final
// in any topic that no member reads. Those that were fetched for the links that stay in it are not.
type former struct {
	kafka.Group
	fetched
}

// learn asks in bulk about the groups that the links will need. Where that gets no clear answer, the link asks by itself.
func (m Memory) learn(ctx context.Context, links []Link) *knowledge {
	k := &knowledge{
		client:    m.Kafka,
		positions: sync.OnceValue(func() state.Index[state.Position] { return state.Positions.Index(m.State) }),
		entries:   sync.OnceValue(func() state.Index[state.LinkEntry] { return state.Links.Index(m.State) }),
		links: sync.OnceValue(func() map[string][]config.Link {
			byTopic := map[string][]config.Link{}
			for _, l := range m.Config.Links(lists.Map(links, func(l Link) string { return l.KafkaTopic })) {
				byTopic[l.KafkaTopic] = append(byTopic[l.KafkaTopic], l)
			}
			return byTopic
		}),
	}
	var wanted, left []string
	for _, l := range lists.Filter(links, func(l Link) bool { return l.Direction == config.ToPubSub }) {
		wanted = append(wanted, l.Group)
		if then, found, _ := state.Links.Get(m.State, l.entryName()); !found { // the link's review reports a damaged entry
			wanted = append(wanted, l.DefaultGroup())
		} else if then.Group != l.Group {
			left = append(left, then.Group)
		}
	}
	for names := range inBulk(wanted) {
		for name, answer := range k.fetchMany(ctx, names) {
			k.fetches.Store(name, func() fetched { return answer })
		}
	}
	for names := range inBulk(left) {
		described := kafka.DescribeGroups(ctx, k.client, names...)
		for name, answer := range k.fetchMany(ctx, names) {
			if group := described[name]; group.Err == nil || answer.err != nil {
				k.formers.Store(name, func() former { return former{group, answer} })
			}
		}
	}
	return k
}

// inBulk yields nothing for a single group, which gains nothing by it.
func inBulk(names []string) iter.Seq[[]string] {
	names = lists.Distinct(names)
	if len(names) == 1 {
		names = nil
	}
	return slices.Chunk(names, groupsPerRequest)
}

// fetchMany leaves out the groups for which it is worth asking again.
func (k *knowledge) fetchMany(ctx context.Context, names []string) map[string]fetched {
	answers := map[string]fetched{}
	for name, answer := range kadm.NewClient(k.client).FetchManyOffsets(ctx, names...) {
		switch err := cmp.Or(answer.Err, answer.Fetched.Error()); {
		case err == nil, errors.Is(err, kerr.GroupIDNotFound):
			answers[name] = fetched{commits: answer.Fetched}
		case errors.Is(err, kerr.GroupAuthorizationFailed):
			answers[name] = fetched{err: fmt.Errorf("read the offsets of group %s: %w", name, err)}
		}
	}
	return answers
}

// once makes a call unless one has been made under that name, and returns the first call's result.
func once[T any](calls *sync.Map, name string, call func() T) T {
	first, _ := calls.LoadOrStore(name, sync.OnceValue(call))
	return first.(func() T)()
}

func (k *knowledge) commits(ctx context.Context, name string) (kadm.OffsetResponses, error) {
	answer := once(&k.fetches, name, func() (f fetched) {
		f.commits, f.err = kafka.Commits(ctx, k.client, name)
		return f
	})
	return answer.commits, answer.err
}

func (k *knowledge) former(ctx context.Context, name string) former {
	return once(&k.formers, name, func() (f former) {
		f.Group, f.err = kafka.DescribeGroup(ctx, k.client, name)
		if f.err == nil {
			f.commits, f.err = kafka.Commits(ctx, k.client, name)
		}
		return f
	})
}
