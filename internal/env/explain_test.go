package env

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/topicferry/topicferry/internal/problem"
)

func TestWithCureSaysTheCureOnce(t *testing.T) {
	for _, original := range []error{kerr.IllegalSaslState, fmt.Errorf("dial: %w", &problem.Problem{
		Kind:  problem.Misconfigured,
		Cause: "It is wrong.", Cure: "Mend it."})} {
		cure := Explain(original).Cure
		if got := WithCure(WithCure(original)); strings.Count(got.Error(), cure) != 1 || !errors.Is(got, original) {
			t.Errorf("got %q, want %q once", got, cure)
		}
	}
	if WithCure(nil) != nil || WithCure(io.EOF).Error() != io.EOF.Error() {
		t.Error("an error that has no known cure was changed")
	}
}
