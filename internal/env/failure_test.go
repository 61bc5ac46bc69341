package env

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/internal/problem"
)

func TestAFailureGetsItsExitCode(t *testing.T) {
	live := t.Context()
	interrupted, interrupt := context.WithCancel(live)
	interrupt()
	tasks := [3]Task{{}, {Rights: "more"}, {Question: true}}
	for _, c := range []struct {
		ctx  context.Context
		err  error
		want [3]int
	}{
		{interrupted, context.Canceled, [3]int{1, 1, 3}},
		{interrupted, problem.New(problem.Invalid, "no such group"), [3]int{2, 2, 2}},
		{live, problem.New(problem.Refused, "it would lose records"), [3]int{1, 1, 3}},
		{live, context.DeadlineExceeded, [3]int{3, 3, 3}},
		{live, status.Error(codes.Unavailable, ""), [3]int{3, 3, 3}},
		{live, status.Error(codes.Unauthenticated, ""), [3]int{3, 3, 3}},
		{live, kerr.SaslAuthenticationFailed, [3]int{3, 3, 3}},
		{live, kerr.NotLeaderForPartition, [3]int{3, 3, 3}},
		{live, status.Error(codes.PermissionDenied, ""), [3]int{3, 1, 3}},
		{live, status.Error(codes.NotFound, ""), [3]int{3, 1, 3}},
		{live, kerr.GroupAuthorizationFailed, [3]int{3, 1, 3}},
		{live, kerr.OffsetOutOfRange, [3]int{3, 1, 3}},
		{live, kerr.UnknownTopicOrPartition, [3]int{3, 1, 3}},
	} {
		for i, task := range tasks {
			if got := problem.ExitCode(task.Failure(c.ctx, fmt.Errorf("calling: %w", c.err))); got != c.want[i] {
				t.Errorf("%v in %+v exits %d, want %d", c.err, task, got, c.want[i])
			}
		}
	}
}

func TestAFailureNamesTheRightsAndWhatIsLeft(t *testing.T) {
	task := Task{Rights: "READ", Leaves: "Nothing was sent."}
	got := task.Failure(t.Context(), kerr.TopicAuthorizationFailed)
	want := kerr.TopicAuthorizationFailed.Error() + "\nThis needs READ\nNothing was sent."
	if got.Error() != want || !errors.Is(got, kerr.TopicAuthorizationFailed) {
		t.Errorf("got %q, want %q", got, want)
	}
	if err := task.Failure(t.Context(), nil); err != nil {
		t.Errorf("success became %v", err)
	}
}
