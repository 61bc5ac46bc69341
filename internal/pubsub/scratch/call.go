package scratch

import (
	"context"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/internal/retry"
)

const (
	callTimeout = 20 * time.Second
	attempts    = 5
)

// call makes a request, and repeats it a few times after a fault that may pass.
func call(ctx context.Context, request func(context.Context) error) error {
	for attempt := 1; ; attempt++ {
		limited, cancel := context.WithTimeout(ctx, callTimeout)
		err := request(limited)
		cancel()
		if !mayPass(err) || attempt == attempts || !pause(ctx, attempt) {
			return err
		}
	}
}

func mayPass(err error) bool {
	return slices.Contains([]codes.Code{codes.Unavailable, codes.ResourceExhausted, codes.Aborted, codes.Internal}, status.Code(err))
}

// pause reports false if ctx ended first.
func pause(ctx context.Context, failures int) bool {
	return retry.Sleep(ctx, 50*time.Millisecond<<min(failures, 6))
}

func ignore(code codes.Code, err error) error {
	if status.Code(err) == code {
		return nil
	}
	return err
}
