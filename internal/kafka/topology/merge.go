package topology

import (
	"slices"
)

// An opinion is the topics as one broker has them. A topic without partitions exists, but the broker could not say more.
type opinion map[string]Topic

// A stance is how an opinion stands to a topic that we know.
type stance int

const (
	unsure stance = iota
	// continues is the same topic, as far on or further.
	continues
	// behind is a lower epoch or fewer partitions, under the same ID.
	behind
	// denies is no such topic, or one with another ID.
	denies
)

func (o opinion) on(name string, known Topic) stance {
	told, exists := o[name]
	switch {
	case exists && len(told.Leaders) == 0:
		return unsure
	case !exists || told.ID != known.ID:
		return denies
	case len(told.Leaders) < len(known.Leaders):
		return behind
	}
	for i, leader := range known.Leaders {
		if told.Leaders[i].precedes(leader) {
			return behind
		}
	}
	return continues
}

// precedes reports an earlier epoch. An epoch of -1 is unknown, and so precedes nothing.
func (l Leader) precedes(other Leader) bool { return l.Epoch >= 0 && l.Epoch < other.Epoch }

// disputes reports an opinion that only a lagging broker, a deletion or a re-creation can explain.
func (o opinion) disputes(known map[string]Topic) bool {
	for name, topic := range known {
		if s := o.on(name, topic); s == behind || s == denies {
			return true
		}
	}
	return false
}

// A poll is the opinions of those who answered, out of so many brokers asked.
type poll struct {
	opinions []opinion
	asked    int
}

// merge returns the topics as they are after the poll.
func (p poll) merge(known map[string]Topic) map[string]Topic {
	merged := make(map[string]Topic, len(known))
	for name, topic := range known {
		if !p.overturns(name, topic) {
			merged[name] = p.advance(name, topic)
		}
	}
	for _, o := range p.opinions {
		for name, told := range o {
			if _, done := merged[name]; done || len(told.Leaders) == 0 {
				continue
			}
			// A topic that has been overturned comes back only as another one.
			if old, was := known[name]; !was || told.ID != old.ID || o.on(name, old) == behind && old.ID == [16]byte{} {
				merged[name] = p.advance(name, Topic{ID: p.commonID(name)})
			}
		}
	}
	return merged
}

// overturns reports that the known topic is gone, which takes most of the brokers asked.
// A re-created topic without an ID looks just like a lagging broker's: lower epochs or fewer partitions.
// That counts as gone only if no broker still shows the known topic.
func (p poll) overturns(name string, known Topic) bool {
	var votes [denies + 1]int
	for _, o := range p.opinions {
		votes[o.on(name, known)]++
	}
	if known.ID == [16]byte{} && votes[continues] == 0 {
		votes[denies] += votes[behind]
	}
	return 2*votes[denies] > p.asked
}

// commonID is the ID that most opinions give a topic.
func (p poll) commonID(name string) (common [16]byte) {
	votes := map[[16]byte]int{}
	for _, o := range p.opinions {
		if told := o[name]; len(told.Leaders) > 0 {
			votes[told.ID]++
			if votes[told.ID] > votes[common] {
				common = told.ID
			}
		}
	}
	return common
}

// advance gives each partition of a topic the latest leader that anyone knows.
func (p poll) advance(name string, topic Topic) Topic {
	topic.Leaders = slices.Clone(topic.Leaders)
	for _, o := range p.opinions {
		told := o[name]
		if told.ID != topic.ID {
			continue
		}
		for i, leader := range told.Leaders {
			if i == len(topic.Leaders) {
				topic.Leaders = append(topic.Leaders, leader)
			} else if known := topic.Leaders[i]; !leader.precedes(known) {
				if leader.Broker < 0 {
					leader.Epoch = max(leader.Epoch, known.Epoch) // so that an earlier leader cannot come back later
				}
				topic.Leaders[i] = leader
			}
		}
	}
	return topic
}
