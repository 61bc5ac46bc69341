package bridge_test

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// An electedLog answers fetches as a broker does after unclean elections, which kfake does not model.
// A record's number is 100 times its leader epoch, plus its offset.
type electedLog struct {
	mu     sync.Mutex
	epochs []int32 // by offset
	scene  *scene
}

func newElectedLog(r *scene, size int) *electedLog {
	r.pair("orders", 1)
	l := &electedLog{epochs: make([]int32, size), scene: r}
	r.Kafka.ControlKey(int16(kmsg.Fetch), func(request kmsg.Request) (kmsg.Response, error, bool) {
		r.Kafka.KeepControl()
		r.SleepControl(func() { time.Sleep(20 * time.Millisecond) }) // stands in for the long poll
		response := request.ResponseKind().(*kmsg.FetchResponse)
		for _, topic := range request.(*kmsg.FetchRequest).Topics {
			response.Topics = append(response.Topics, kmsg.FetchResponseTopic{
				Topic: topic.Topic, TopicID: topic.TopicID, Partitions: []kmsg.FetchResponseTopicPartition{l.answer(topic.Partitions[0])},
			})
		}
		return response, nil, true
	})
	r.Kafka.ControlKey(int16(kmsg.OffsetForLeaderEpoch), func(request kmsg.Request) (kmsg.Response, error, bool) {
		r.Kafka.KeepControl()
		topic := request.(*kmsg.OffsetForLeaderEpochRequest).Topics[0]
		answer := kmsg.NewOffsetForLeaderEpochResponseTopicPartition()
		l.mu.Lock()
		defer l.mu.Unlock()
		answer.LeaderEpoch, answer.EndOffset = l.endOfEpoch(topic.Partitions[0].LeaderEpoch)
		response := request.ResponseKind().(*kmsg.OffsetForLeaderEpochResponse)
		response.Topics = []kmsg.OffsetForLeaderEpochResponseTopic{{Topic: topic.Topic, Partitions: []kmsg.OffsetForLeaderEpochResponseTopicPartition{answer}}}
		return response, nil, true
	})
	return l
}

// elect makes a leader that has only the first 5 records, and then writes more, up to an offset.
func (l *electedLog) elect(epoch int32, to int) {
	const from = 5
	kafka := l.scene.Kafka
	rig.Must(l.scene.t, kafka.MoveTopicPartition("orders", 0, kafka.LeaderFor("orders", 0))) // which begins the next epoch
	l.mu.Lock()
	defer l.mu.Unlock()
	l.epochs = append(l.epochs[:from], slices.Repeat([]int32{epoch}, to-from)...)
}

func (l *electedLog) endOfEpoch(epoch int32) (last int32, end int64) {
	next, _ := slices.BinarySearch(l.epochs, epoch+1)
	if next == 0 {
		return -1, -1
	}
	return l.epochs[next-1], int64(next)
}

func (l *electedLog) answer(asked kmsg.FetchRequestTopicPartition) kmsg.FetchResponseTopicPartition {
	l.mu.Lock()
	defer l.mu.Unlock()
	answer := kmsg.NewFetchResponseTopicPartition()
	answer.HighWatermark, answer.LastStableOffset = int64(len(l.epochs)), int64(len(l.epochs))
	if last, end := l.endOfEpoch(asked.LastFetchedEpoch); end > 0 && (last < asked.LastFetchedEpoch || end < asked.FetchOffset) {
		answer.DivergingEpoch.Epoch, answer.DivergingEpoch.EndOffset = last, end
		return answer
	}
	for offset := int(asked.FetchOffset); offset < len(l.epochs); offset++ {
		record := kmsg.Record{Key: fmt.Append(nil, offset), Value: numbered(100*int(l.epochs[offset])+offset, 0)}
		record.Length = int32(len(record.AppendTo(nil)) - 1)
		batch := (&kmsg.RecordBatch{
			FirstOffset: int64(offset), PartitionLeaderEpoch: l.epochs[offset], Magic: 2, ProducerID: -1, NumRecords: 1, Records: record.AppendTo(nil),
		}).AppendTo(nil)
		binary.BigEndian.PutUint32(batch[8:], uint32(len(batch)-12))
		binary.BigEndian.PutUint32(batch[17:], crc32.Checksum(batch[21:], crc32.MakeTable(crc32.Castagnoli)))
		answer.RecordBatches = append(answer.RecordBatches, batch...)
	}
	return answer
}

func (b *replica) awaitNumbers(want ...int) {
	b.scene.t.Helper()
	b.await(fmt.Sprint(want, " have arrived"), func() bool {
		missing := slices.Clone(want)
		for _, m := range b.scene.Published("orders") {
			missing = slices.DeleteFunc(missing, func(n int) bool { return n == numberOf(m.Data) })
		}
		return len(missing) == 0
	})
}

func TestNewRecordsAtSettledOffsetsAreNotTakenForSettled(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	log := newElectedLog(r, 10)
	r.refuse(func(n int) bool { return n == 2 })
	b := r.start("", toPubSub("orders", ""))
	b.awaitProblem(0, health.Halted, "offset 2")
	b.awaitSettled(0, 9)
	b.await("it has rewound", func() bool { return b.Status().MemoryUsed == 0 })
	log.elect(1, 12)
	r.PubSub.RefuseMessages(nil)
	b.awaitNumbers(2, 105, 106, 107, 108, 109, 110, 111)
}

func TestACutAtThePositionItselfHaltsNothing(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	log := newElectedLog(r, 5)
	b := r.start("", toPubSub("orders", ""))
	b.awaitSettled(0, 5)
	r.PubSub.Deny("", pubsubd.MethodPublish)
	log.elect(1, 8)
	b.awaitRetries(6)
	log.elect(2, 9)
	b.awaitRetries(3) // so that no probe holds a record of epoch 1 any more
	r.PubSub.Allow("", pubsubd.MethodPublish)
	b.awaitNumbers(205, 206, 207, 208)
}

func TestACutAboveTheCommitHaltsNoSuccessor(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	log := newElectedLog(r, 10)
	var mended atomic.Int64
	r.refuse(func(n int) bool { return n <= 2 && n > int(mended.Load()) })
	route := toPubSub("orders", "dead_letter: {max_attempts: 100}")
	b := r.start("drain_timeout: 1s", route)
	b.awaitSettled(0, 8)
	log.elect(1, 12)
	b.awaitProblem(0, health.Halted, "Kafka lost offsets 5 to 9")
	mended.Store(1)
	b.await("the cut is in a commit", func() bool { return b.committed(0) == 2 })
	b.stop()
	mended.Store(2)
	r.start("", route).awaitNumbers(2, 105, 111)
}
