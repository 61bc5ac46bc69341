package sample

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/mapping"
)

func placed(random *rand.Rand, count int, partitioner mapping.Partitioner, partitions int, window Window) (keys []placedKey) {
	for i := range count {
		key := fmt.Appendf(nil, "user-%d", random.Uint32())
		partition, _ := mapping.Placement{Partitioner: partitioner}.Partition(&mapping.Decoded{Record: kgo.Record{Key: key}}, partitions)
		keys = append(keys, placedKey{Position{partition, int64(i)}, window, key})
	}
	return keys
}

func scattered(random *rand.Rand, count, partitions int) []placedKey {
	keys := placed(random, count, mapping.Murmur2, partitions, End)
	for i := range keys {
		keys[i].Partition = random.Int32N(int32(partitions))
	}
	return keys
}

func TestEachPartitionerIsRecognised(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, partitioner := range candidates {
		for _, partitions := range []int{2, 3, 12, 100} {
			got := inferPlacement(placed(random, 100, partitioner, partitions, End), partitions)
			if got.Outcome != Fits || got.Partitioners[0] != partitioner || got.Confidence != High || got.EarlierPartitions != nil {
				t.Errorf("%s on %d partitions: %+v", partitioner, partitions, got)
			}
		}
	}
}

func TestPlacementSaysWhatItCannotTell(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	crc := func(count, partitions int) []placedKey {
		return placed(random, count, mapping.CRC32, partitions, Start)
	}
	for _, c := range []struct {
		name       string
		keys       []placedKey
		partitions int
		want       string
		earlier    []int
	}{
		{"no keys", nil, 6, "no sampled key shows the partitioner", nil},
		{"one partition", crc(50, 1), 1, "with one partition, any partitioner fits", nil},
		{"few keys", crc(5, 6), 6, "crc32 places 5 of 5 sampled keys (medium confidence)", nil},
		{"one key many times", slices.Repeat(crc(1, 499), 100), 499, "crc32 places 1 of 1 sampled key (low confidence)", nil},
		{"one key placed by hand", append(crc(99, 6), placedKey{Position{5, 0}, End, []byte("x")}), 6, "crc32 places 99 of 100 sampled keys (high confidence)", nil},
		{"grown", append(crc(60, 4), crc(60, 12)...), 12, "crc32 places 120 of 120 sampled keys (high confidence)", []int{4}},
		{"grown twice", slices.Concat(crc(50, 3), crc(50, 8), crc(50, 20)), 20, "crc32 places 150 of 150 sampled keys (high confidence)", []int{3, 8}},
		{"grown from one", append(crc(60, 1), crc(60, 6)...), 6, "crc32 places 120 of 120 sampled keys (high confidence)", []int{1}},
		{"grown, with no record since", crc(60, 5), 9, "crc32 places 60 of 60 sampled keys (high confidence)", []int{5}},
		{"a change of library", append(crc(80, 6), placed(random, 40, mapping.FNV1a, 6, End)...), 6,
			"fnv1a and crc32 place 120 of 120 sampled keys between them, and neither alone does", nil},
	} {
		if got := inferPlacement(c.keys, c.partitions); got.String() != c.want || !slices.Equal(got.EarlierPartitions, c.earlier) {
			t.Errorf("%s: %s, after %v", c.name, got, got.EarlierPartitions)
		}
	}
	if got := inferPlacement(crc(1, 2), 2); got.Outcome != SeveralFit || !slices.Contains(got.Partitioners, mapping.CRC32) {
		t.Errorf("one key in two partitions: %+v", got)
	}
}

func TestRandomPlacementIsNotTakenForAPartitioner(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for range 1000 {
		count, partitions := 1+random.IntN(60), 2+random.IntN(10)
		got := inferPlacement(scattered(random, count, partitions), partitions)
		if got.Confidence == High || count > 30 && (got.Outcome != NoneFits || len(got.Examples) == 0) {
			t.Fatalf("%d keys in %d partitions: %+v", count, partitions, got)
		}
	}
}
