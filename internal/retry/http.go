package retry

import "net/http"

// TransientHTTP reports whether an HTTP status tells of the server's health, so that the same request may pass later.
func TransientHTTP(status int) bool {
	return status >= 500 || status == http.StatusRequestTimeout || status == http.StatusTooManyRequests
}
