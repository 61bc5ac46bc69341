package problem

import (
	"errors"
	"fmt"
	"io"
	"testing"
)

func TestTheTextJoinsPlaceCauseAndCure(t *testing.T) {
	bare := New(Invalid, "%d is too many", 7)
	for want, p := range map[string]*Problem{
		"7 is too many":               bare,
		"7 is too many; use 3":        bare.WithCure("use %d", 3),
		"lanes: 7 is too many; use 3": bare.At("lanes").WithCure("use 3"),
		"It is down. Wait.":           New(Unreachable, "It is down.").WithCure("Wait."),
	} {
		if got := p.Error(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestWrapChangesOnlyTheKind(t *testing.T) {
	if Wrap(Invalid, nil) != nil {
		t.Error("nil became an error")
	}
	inner := New(Misconfigured, "reading: %w", io.EOF).At("ca.pem").WithCure("mend it")
	for _, err := range []error{inner, fmt.Errorf("connecting: %w", inner)} {
		got := Wrap(Invalid, err)
		if got.Error() != err.Error() || !errors.Is(got, io.EOF) {
			t.Errorf("%q became %q", err, got)
		}
		if !Is(got, Invalid) || Is(got, Misconfigured) || Find(got, Misconfigured) != inner || Find(got, Refused) != nil {
			t.Errorf("%q: want Invalid over Misconfigured", got)
		}
	}
	if got := As(Wrap(Invalid, inner)); got.Place != "ca.pem" || got.Cure != "mend it" {
		t.Errorf("the fields were lost: %#v", got)
	}
}

func TestTheOutermostKindDecidesTheExitCode(t *testing.T) {
	for _, c := range []struct {
		err  error
		want int
	}{
		{nil, 0},
		{io.EOF, 1},
		{Wrap(Refused, io.EOF), 1},
		{Wrap(Invalid, io.EOF), 2},
		{Wrap(Unreachable, io.EOF), 3},
		{Wrap(Misconfigured, io.EOF), 3},
		{Wrap(Invalid, Wrap(Misconfigured, io.EOF)), 2},
		{fmt.Errorf("listing: %w", Wrap(Unreachable, io.EOF)), 3},
		{errors.Join(io.EOF, Wrap(Invalid, io.EOF)), 2},
	} {
		if got := ExitCode(c.err); got != c.want {
			t.Errorf("%#v exits %d, want %d", c.err, got, c.want)
		}
	}
}
