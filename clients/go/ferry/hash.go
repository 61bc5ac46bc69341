package ferry

import (
	"crypto/sha256"
	"encoding/binary"
	"hash/crc32"
	"hash/fnv"
	"math"
	"math/bits"
	"unicode/utf16"
)

// partitioners are named as in a route's kafka.partitioner.
var partitioners = map[string]func(key []byte, partitions int) int{
	"murmur2": func(key []byte, partitions int) int { return int(murmur2(key)&math.MaxInt32) % partitions },
	"crc32":   func(key []byte, partitions int) int { return int(crc32.ChecksumIEEE(key) % uint32(partitions)) },
	"fnv1a": func(key []byte, partitions int) int {
		hash := fnv.New32a()
		hash.Write(key)
		return absModulo(int32(hash.Sum32()), partitions)
	},
	"java-hash": func(key []byte, partitions int) int {
		var hash int32
		for _, unit := range utf16.Encode([]rune(string(key))) {
			hash = 31*hash + int32(unit)
		}
		return absModulo(hash, partitions)
	},
	"lite-sha256": func(key []byte, partitions int) int {
		var remainder int64
		for _, digit := range sha256.Sum256(key) {
			remainder = (remainder<<8 + int64(digit)) % int64(partitions)
		}
		return int(remainder)
	},
}

func absModulo(hash int32, partitions int) int {
	remainder := int(hash) % partitions
	return max(remainder, -remainder)
}

// murmur2 has the seed of Kafka's Java producer.
func murmur2(data []byte) uint32 {
	const seed, m = 0x9747b28c, 0x5bd1e995
	hash := seed ^ uint32(len(data))
	for ; len(data) >= 4; data = data[4:] {
		k := binary.LittleEndian.Uint32(data) * m
		hash = hash*m ^ (k^k>>24)*m
	}
	if len(data) > 0 {
		var tail [4]byte
		copy(tail[:], data)
		hash = (hash ^ binary.LittleEndian.Uint32(tail[:])) * m
	}
	hash = (hash ^ hash>>13) * m
	return hash ^ hash>>15
}

const (
	prime1 uint64 = 0x9e3779b185ebca87
	prime2 uint64 = 0xc2b2ae3d27d4eb4f
	prime3 uint64 = 0x165667b19e3779f9
	prime4 uint64 = 0x85ebca77c2b2ae63
	prime5 uint64 = 0x27d4eb2f165667c5
)

func round(sum, word uint64) uint64 { return bits.RotateLeft64(sum+word*prime2, 31) * prime1 }

// xxh64 is XXH64 with seed 0.
func xxh64(data []byte) uint64 {
	hash, size := prime5, uint64(len(data))
	if size >= 32 {
		sums := [4]uint64{prime1, prime2, 0, math.MaxUint64 - prime1 + 1}
		sums[0] += prime2
		for ; len(data) >= 32; data = data[32:] {
			for i := range sums {
				sums[i] = round(sums[i], binary.LittleEndian.Uint64(data[8*i:]))
			}
		}
		hash = bits.RotateLeft64(sums[0], 1) + bits.RotateLeft64(sums[1], 7) + bits.RotateLeft64(sums[2], 12) + bits.RotateLeft64(sums[3], 18)
		for _, sum := range sums {
			hash = (hash^round(0, sum))*prime1 + prime4
		}
	}
	hash += size
	for ; len(data) >= 8; data = data[8:] {
		hash = bits.RotateLeft64(hash^round(0, binary.LittleEndian.Uint64(data)), 27)*prime1 + prime4
	}
	if len(data) >= 4 {
		hash, data = bits.RotateLeft64(hash^uint64(binary.LittleEndian.Uint32(data))*prime1, 23)*prime2+prime3, data[4:]
	}
	for _, b := range data {
		hash = bits.RotateLeft64(hash^uint64(b)*prime5, 11) * prime1
	}
	hash = (hash ^ hash>>33) * prime2
	hash = (hash ^ hash>>29) * prime3
	return hash ^ hash>>32
}
