package deadletter

import "github.com/topicferry/topicferry/internal/sandbox/seeded"

func init() { seeded.Rapid(100) }
