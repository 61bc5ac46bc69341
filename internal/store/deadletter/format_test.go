package deadletter

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kgo"
	"pgregory.net/rapid"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func sample() Letter {
	return Letter{
		Direction:   config.ToPubSub,
		Source:      Source{Topic: "orders", TopicID: [16]byte{1, 2, 3}, Partition: 3, Offset: 42},
		Destination: "projects/p/topics/orders", Reason: Schema, Detail: "Invalid data in message.", Attempts: 5,
		Time: time.Date(2026, 1, 31, 9, 0, 0, 5e8, time.UTC), Timestamp: time.UnixMilli(1769850000000),
		Key: []byte("customer-7"), Value: []byte(`{"total":-1}`),
		Headers: []kgo.RecordHeader{{Key: "trace", Value: []byte{0, 255}}, {Key: "null"}, {Key: nameFormat, Value: []byte("1.0")}},
	}
}

func sampleToKafka() Letter {
	return Letter{
		Direction:   config.ToKafka,
		Source:      Source{Subscription: "projects/p/subscriptions/orders-ferry", MessageID: "1234", OrderingKey: "k", SourcePartition: -1},
		Destination: "orders", Reason: TooLarge, Attempts: 1,
		Time: time.Date(2026, 1, 31, 9, 0, 0, 0, time.UTC), Timestamp: time.UnixMilli(1769850000000), Key: []byte{},
	}
}

func wantLetter(t rapid.TB, got *Letter, want Letter) {
	t.Helper()
	if got == nil || !reflect.DeepEqual(*got, want) {
		t.Fatalf("got  %.2000s\nwant %.2000s", fmt.Sprintf("%#v", got), fmt.Sprintf("%#v", want))
	}
}

// assemble returns the last letter that the pieces complete.
func assemble(t rapid.TB, pieces []Piece) (last *Letter, incomplete []Incomplete) {
	t.Helper()
	assembler := NewAssembler(300) // some parts in memory, and some in the file
	defer assembler.Close()
	for _, piece := range pieces {
		letter, _, err := assembler.Add(piece)
		rig.Must(t, err)
		if letter != nil {
			last = letter
		}
	}
	return last, assembler.Incomplete()
}

func recordPieces(t rapid.TB, records ...*kgo.Record) (pieces []Piece) {
	t.Helper()
	for _, r := range records {
		piece, err := ReadRecord(r)
		rig.Must(t, err)
		pieces = append(pieces, piece)
	}
	return pieces
}

func messagePieces(t rapid.TB, messages ...*pubsubpb.PubsubMessage) (pieces []Piece) {
	t.Helper()
	for _, m := range messages {
		piece, err := ReadMessage(m)
		rig.Must(t, err)
		pieces = append(pieces, piece)
	}
	return pieces
}

func partRecords(l Letter, maxPart int) (records []*kgo.Record) {
	parts := newSplit(&l, l.Marshal(), maxPart)
	for i := range parts.count {
		records = append(records, parts.record(i, "dead", l.Time))
	}
	return records
}

// golden is a record or a message in a golden file. Bytes are base64.
type golden struct {
	Key        []byte             `json:"key,omitzero"`
	Value      []byte             `json:"value,omitzero"`
	Headers    []kgo.RecordHeader `json:"headers,omitempty"`
	Attributes map[string]string  `json:"attributes,omitempty"`
}

// Letters outlive releases: these files must stay readable for ever.
func TestGoldenFiles(t *testing.T) {
	for name, letter := range map[string]Letter{"to-pubsub": sample(), "to-kafka": sampleToKafka()} {
		forms := map[string][]golden{}
		add := func(form string, e envelope, r *kgo.Record) {
			m, _ := e.message()
			forms["kafka"+form] = append(forms["kafka"+form], golden{Key: r.Key, Value: r.Value, Headers: r.Headers})
			forms["pubsub"+form] = append(forms["pubsub"+form], golden{Value: m.GetData(), Attributes: m.GetAttributes()})
		}
		add("", letter.whole(), letter.whole().record("dead", letter.Time))
		for i, r := range partRecords(letter, 300) {
			add("-parts", newSplit(&letter, letter.Marshal(), 300).part(i), r)
		}
		written, err := json.MarshalIndent(forms, "", "  ")
		rig.Must(t, err)
		path := "testdata/v1-" + name + ".json"
		if *update {
			rig.Must(t, os.WriteFile(path, append(written, '\n'), 0o600))
		}
		stored, err := os.ReadFile(path)
		rig.Must(t, err)
		if !bytes.Equal(bytes.TrimSpace(stored), written) {
			t.Errorf("the format differs from %s:\n%s", path, written)
		}

		var storedForms map[string][]golden
		rig.Must(t, json.Unmarshal(stored, &storedForms))
		for form, items := range storedForms {
			var pieces []Piece
			for _, item := range items {
				if strings.HasPrefix(form, "kafka") {
					pieces = append(pieces, recordPieces(t, &kgo.Record{Key: item.Key, Value: item.Value, Headers: item.Headers})...)
				} else {
					pieces = append(pieces, messagePieces(t, &pubsubpb.PubsubMessage{Data: item.Value, Attributes: item.Attributes})...)
				}
			}
			got, _ := assemble(t, pieces)
			wantLetter(t, got, letter)
		}
	}
}

func anyLetter(t *rapid.T) Letter {
	anyBytes := rapid.OneOf(rapid.Just[[]byte](nil), rapid.Just([]byte{}), rapid.Just([]byte("1.1")), rapid.SliceOfN(rapid.Byte(), 1, 40),
		rapid.Map(rapid.SampledFrom([]int{1024, 1025, 30_000, 62_000}), func(n int) []byte { return bytes.Repeat([]byte("x"), n) }))
	anyName := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{
		"", "\xff", "goog", nameFormat, nameID, namePart, nameReason, extraPrefix + "0", "ferry_id", "ferry_via", strings.Repeat("n", 300),
	}))
	l := rapid.SampledFrom([]Letter{sample(), sampleToKafka()}).Draw(t, "base")
	l.Key, l.Value, l.Headers = anyBytes.Draw(t, "key"), anyBytes.Draw(t, "value"), nil
	for range rapid.IntRange(0, 4).Draw(t, "headers") {
		l.Headers = append(l.Headers, kgo.RecordHeader{Key: anyName.Draw(t, "name"), Value: anyBytes.Draw(t, "header")})
	}
	l.Source.Offset, l.Source.Partition = rapid.Int64().Draw(t, "offset"), rapid.Int32().Draw(t, "partition")
	l.Source.BrokerTime, l.Source.SourcePartition = rapid.Bool().Draw(t, "broker time"), rapid.Int32Min(-1).Draw(t, "source partition")
	l.Source.ChosenPartition = rapid.Ptr(rapid.Int32Min(0), true).Draw(t, "chosen partition")
	l.Source.OrderingKey = anyName.Draw(t, "ordering key")
	l.Timestamp = time.UnixMilli(rapid.Int64Range(-1, 1<<50).Draw(t, "timestamp"))
	l.Detail = bound(string(anyBytes.Draw(t, "detail")))
	return l
}

func TestPartsComeTogetherInAnyOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		letter := anyLetter(t)
		size := len(letter.Marshal())
		anyCut := rapid.IntRange(size/20, size-1)
		records := partRecords(letter, anyCut.Draw(t, "part size"))
		missing := rapid.IntRange(0, len(records)-1).Draw(t, "missing")
		last := records[missing]
		records = append(records[:missing], records[missing+1:]...)
		records = append(records, rapid.SliceOfN(rapid.SampledFrom(records), 0, 3).Draw(t, "duplicates")...)
		abandoned := letter
		abandoned.Attempts++
		records = append(records, partRecords(abandoned, anyCut.Draw(t, "abandoned part size"))[1:]...)

		got, incomplete := assemble(t, recordPieces(t, records...))
		if got != nil || len(incomplete) != 1 || incomplete[0].ID != letter.ID() {
			t.Fatalf("without a part: letter %v, incomplete %v", got != nil, incomplete)
		}
		got, incomplete = assemble(t, recordPieces(t, rapid.Permutation(append(records, last)).Draw(t, "order")...))
		wantLetter(t, got, letter)
		if len(incomplete) > 0 {
			t.Fatalf("a whole letter is also incomplete: %v", incomplete)
		}
	})
}

func TestDamagedPartIsNoticedAndALaterCopyMendsIt(t *testing.T) {
	records := partRecords(sample(), 100)
	damaged := *records[len(records)-1]
	damaged.Value = bytes.ToUpper(damaged.Value)
	pieces := recordPieces(t, append([]*kgo.Record{&damaged}, records[:len(records)-1]...)...)
	got, incomplete := assemble(t, pieces)
	if got != nil || len(incomplete) != 1 || !strings.Contains(incomplete[0].Problem, "checksum") {
		t.Fatalf("got %v, %v", got, incomplete)
	}
	got, _ = assemble(t, append(pieces, recordPieces(t, records[len(records)-1])...))
	wantLetter(t, got, sample())
}

func TestDetailIsBoundedText(t *testing.T) {
	for _, detail := range []string{strings.Repeat("é", 4000), "a" + strings.Repeat("€", 4000), strings.Repeat("\xffa", 300)} {
		letter := sample()
		letter.Detail = detail
		if got := letter.description().get(nameDetail); len(got) > maxDetail || len(got) < maxDetail-4 || !utf8.ValidString(got) {
			t.Errorf("got %d bytes: %q", len(got), got)
		}
	}
}

func TestNewerFormatIsNotGuessedAt(t *testing.T) {
	_, recordErr := ReadRecord(&kgo.Record{Headers: []kgo.RecordHeader{{Key: nameFormat, Value: []byte("2.0")}}})
	_, messageErr := ReadMessage(&pubsubpb.PubsubMessage{Attributes: map[string]string{nameFormat: "2"}})
	for _, err := range []error{recordErr, messageErr} {
		if err == nil || !strings.Contains(err.Error(), "newer topicferry") {
			t.Errorf("got %v", err)
		}
	}
}

// FuzzReader takes its input as an envelope, which can say any record and any message.
func FuzzReader(f *testing.F) {
	for _, letter := range []Letter{sample(), sampleToKafka()} {
		for _, r := range append(partRecords(letter, 5000), append(partRecords(letter, 300), letter.whole().record("", letter.Time))...) {
			f.Add(envelope{key: r.Key, value: r.Value, headers: r.Headers}.marshal())
		}
		m, _ := letter.whole().message()
		var attributes description
		for name, value := range m.GetAttributes() {
			attributes.add(name, value)
		}
		f.Add(envelope{value: m.GetData(), headers: attributes}.marshal())
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		e, _ := parseEnvelope(input)
		attributes := map[string]string{}
		for _, h := range e.headers {
			attributes[h.Key] = string(h.Value)
		}
		accept := func(piece Piece, err error) {
			if err != nil {
				return
			}
			letter, incomplete := assemble(t, []Piece{piece, piece})
			if (letter == nil) != (len(incomplete) == 1) {
				t.Fatalf("a piece gave letter %v and incomplete %v", letter, incomplete)
			}
			if letter != nil {
				again, err := Unmarshal(letter.Marshal())
				if err != nil || again.ID() != piece.ID || !bytes.Equal(again.Marshal(), letter.Marshal()) {
					t.Fatalf("letter %+v came back as %+v, %v", letter, again, err)
				}
			}
		}
		accept(ReadRecord(&kgo.Record{Key: e.key, Value: e.value, Headers: e.headers}))
		accept(ReadMessage(&pubsubpb.PubsubMessage{Data: e.value, Attributes: attributes}))
	})
}
