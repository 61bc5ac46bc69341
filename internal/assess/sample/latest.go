package sample

import "slices"

// LatestPlacement is Placement for the last keys of each partition, so it says how producers place keys today.
// They are taken to use only the first so many partitions.
func (s *Sample) LatestPlacement(partitions int) Placement {
	const keysInAll = 200
	var latest []placedKey
	taken := map[int32]int{}
	for _, key := range slices.Backward(s.keys) {
		if taken[key.Partition] <= keysInAll/max(s.Sampled, 1) {
			latest = append(latest, key)
			taken[key.Partition]++
		}
	}
	slices.Reverse(latest)
	keys := distinctKeys(latest)
	if strays := misplaced(keys, candidates[0], 1); partitions == 1 && len(strays) > 0 {
		return Placement{Outcome: NoneFits, Keys: len(keys), Explained: len(keys) - len(strays), Examples: examples(strays)}
	}
	return inferPlacement(latest, partitions)
}
