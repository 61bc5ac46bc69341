package pubsub

import "fmt"

// SnapshotsCost is SnapshotCost for several snapshots, whose backlogs add up to about that many bytes.
func SnapshotsCost(snapshots, bytes int64) string {
	gibibytes := float64(bytes) / (1 << 30)
	if gibibytes < 1 {
		return ""
	}
	return fmt.Sprintf("%d snapshots of about %.0f GiB in all cost about $%.2f", snapshots, gibibytes, gibibytes*snapshotFee)
}
