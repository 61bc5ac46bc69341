package main

import (
	"bufio"
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/topicferry/topicferry/internal/ui/terminal"
)

var errDeclined = errors.New("cancelled; nothing was changed")

// addYesFlag gives --yes to a command that calls confirm.
func (a *app) addYesFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&a.yes, "yes", "y", false, "make the change without asking")
}

// confirm returns nil if a change may be made. Without --yes it shows the change on stderr,
// then asks on a terminal and refuses elsewhere.
func (a *app) confirm(ctx context.Context, change string) error {
	if a.yes {
		return nil
	}
	a.notef("%s\n", terminal.SafeLines(strings.TrimRight(change, "\n")))
	if !a.interactive {
		return usageErrorf("nothing was changed, as there is no terminal to ask on; add --yes to go ahead")
	}
	a.notef("Go ahead? [y/N] ")
	// A read cannot be interrupted, so it is left behind on Ctrl-C.
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(a.stdin).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-ctx.Done():
	}
	return errDeclined
}

// ask is confirm for a change whose preview is shown even with --yes.
func (a *app) ask(ctx context.Context, preview string) error {
	if a.yes {
		a.notef("%s", terminal.SafeLines(preview))
	}
	return a.confirm(ctx, preview)
}
