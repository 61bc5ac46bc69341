package token

import (
	"net/http"
	"strings"
)

// A Refusal is a failure to get a credential that waiting will not mend. Any other error is an outage.
type Refusal struct {
	// Cause and Cure are one sentence each.
	Cause, Cure string
}

func (r *Refusal) Error() string {
	return r.Cause + " " + r.Cure
}

// refusesRequest reports whether an HTTP status blames the request, not the server's health.
func refusesRequest(status int) bool {
	return status >= 300 && status < 500 && status != http.StatusRequestTimeout && status != http.StatusTooManyRequests
}

// OneLine fits another party's words into a sentence.
func OneLine(text string) string {
	const limit = 240
	text = strings.TrimSuffix(strings.Join(strings.Fields(text), " "), ".")
	if len(text) > limit {
		return strings.ToValidUTF8(text[:limit], "") + "..."
	}
	return text
}
