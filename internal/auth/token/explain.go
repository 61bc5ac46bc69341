package token

import (
	"strings"

	"github.com/topicferry/topicferry/internal/retry"
)

// refusesRequest reports whether an HTTP status blames the request, not the server's health.
func refusesRequest(status int) bool { return status >= 300 && !retry.TransientHTTP(status) }

// OneLine fits another party's words into a sentence.
func OneLine(text string) string {
	const limit = 240
	text = strings.TrimSuffix(strings.Join(strings.Fields(text), " "), ".")
	if len(text) > limit {
		return strings.ToValidUTF8(text[:limit], "") + "..."
	}
	return text
}
