package group

import "time"

// CommitInterval is the time between two commits of a running bridge.
const CommitInterval = time.Second
