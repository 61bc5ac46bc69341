//go:build !unix

package push

import "math"

func descriptorLimit() uint64 { return math.MaxUint64 }
