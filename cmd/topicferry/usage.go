package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/topicferry/topicferry/internal/lists"
	"github.com/topicferry/topicferry/internal/ui/suggest"
)

// explainArgs rewords cobra's complaints about arguments, which call a stray file name an unknown command.
func explainArgs(check cobra.PositionalArgs) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		err := check(cmd, args)
		switch {
		case err == nil:
			return nil
		case strings.Contains(err.Error(), "arg(s)"):
			return fmt.Errorf("wrong number of arguments; write %s", cmd.UseLine())
		case !strings.HasPrefix(err.Error(), "unknown command") || cmd.HasSubCommands():
			return err
		}
		complaint := fmt.Sprintf("%s takes only flags, not %q", cmd.Name(), args[0])
		if extension := strings.ToLower(filepath.Ext(args[0])); extension == ".yaml" || extension == ".yml" {
			return fmt.Errorf("%s; name a config with --config", complaint)
		}
		for _, name := range []string{"group", "route"} {
			if cmd.Flag(name) != nil {
				return fmt.Errorf("%s; name a %s with --%[2]s", complaint, name)
			}
		}
		return errors.New(complaint)
	}
}

func knownSubcommand(group *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	names := lists.Map(group.Commands(), (*cobra.Command).Name)
	if closest, ok := suggest.Closest(args[0], names); ok {
		return fmt.Errorf("unknown command %q; did you mean %s?", args[0], closest)
	}
	return fmt.Errorf("unknown command %q", args[0])
}

func suggestFlag(cmd *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return err
	}
	var names []string
	cmd.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	if closest, ok := suggest.Closest(unknown.GetSpecifiedName(), names); ok {
		return fmt.Errorf("%w; did you mean --%s?", err, closest)
	}
	return err
}

// hintAtFlags answers a natural guess at a flag, which is too far from the right one to be taken for a typo.
func hintAtFlags(cmd *cobra.Command, errorPattern, hint string) {
	guess := regexp.MustCompile(errorPattern)
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		if guess.MatchString(err.Error()) {
			return fmt.Errorf("%w; %s", err, hint)
		}
		return suggestFlag(cmd, err)
	})
}
