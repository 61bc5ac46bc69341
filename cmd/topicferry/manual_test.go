package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/shlex"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/tools/reference"
	"github.com/topicferry/topicferry/tools/reference/editor"
)

//go:generate go test -run ^TestTheCommandReferenceIsCurrent$ . -update

var update = flag.Bool("update", false, "rewrite the generated files")

func newSilentRoot() *cobra.Command {
	return newRootCommand(newApp(strings.NewReader(""), io.Discard, io.Discard))
}

func TestTheCommandReferenceIsCurrent(t *testing.T) {
	// Some flags take their defaults from variables.
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "TOPICFERRY_") {
			t.Setenv(name, "")
		}
	}
	if err := reference.Keep("../../docs/reference/commands.md", reference.CommandsPage(newSilentRoot()), *update); err != nil {
		t.Error(err)
	}
}

var (
	fencedBlock = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```")
	// In a script, a command starts a line or follows an operator. In a transcript, it follows a prompt.
	inScript     = regexp.MustCompile(`(?m)(?:^|[|;&(])\s*(?:\$ )?(?:\w+=\S+ )*(?:\./|bin/)?topicferry (.*)`)
	inTranscript = regexp.MustCompile(`(?m)^ *\$ (?:\./|bin/)?topicferry (.*)`)
	inSpan       = regexp.MustCompile("`(?:bin/)?topicferry\\s([^`]*)`")
	// shellsOwn starts what the shell keeps from the command.
	shellsOwn = regexp.MustCompile(`^(\d?>|<|\||&|;)`)
)

// commandLines finds the arguments of each topicferry command in a page.
func commandLines(page string) (lines []string) {
	add := func(pattern *regexp.Regexp, text string) {
		for _, match := range pattern.FindAllStringSubmatch(strings.ReplaceAll(text, "\\\n", " "), -1) {
			lines = append(lines, match[1])
		}
	}
	for _, block := range fencedBlock.FindAllStringSubmatch(page, -1) {
		if block[1] == "sh" || block[1] == "bash" {
			add(inScript, block[2])
		} else {
			add(inTranscript, block[2])
		}
		add(inSpan, block[2])
	}
	add(inSpan, fencedBlock.ReplaceAllString(page, ""))
	return lines
}

// checkCommandLine parses a line as the command would, but does not run it.
func checkCommandLine(line string) error {
	args, err := shlex.Split(line)
	if err != nil {
		return err
	}
	if end := slices.IndexFunc(args, shellsOwn.MatchString); end >= 0 {
		args = args[:end]
	}
	root := newSilentRoot()
	root.InitDefaultCompletionCmd()
	root.InitDefaultHelpCmd()
	cmd, rest, err := root.Find(args)
	if err != nil {
		return err
	}
	cmd.InitDefaultHelpFlag()
	cmd.InitDefaultVersionFlag()
	// A value in capitals stands for any, and prose may name a flag without its value.
	if err := cmd.Flags().ParseAll(rest, func(*pflag.Flag, string) error { return nil }); err != nil {
		if _, bare := errors.AsType[*pflag.ValueRequiredError](err); !bare {
			return err
		}
	}
	if words := cmd.Flags().Args(); cmd.HasSubCommands() && len(words) > 0 && words[0] != strings.ToUpper(words[0]) {
		return fmt.Errorf("%s has no command %q", cmd.CommandPath(), words[0])
	}
	return nil
}

func TestEveryCommandLineInTheManualIsReal(t *testing.T) {
	texts := map[string]string{}
	for _, pattern := range []string{"../../*.md", "../../docs/*/*.md"} {
		paths, globErr := filepath.Glob(pattern)
		for _, path := range paths {
			text, err := os.ReadFile(path)
			rig.Must(t, cmp.Or(globErr, err))
			texts[path] = string(text)
		}
	}
	var addHelp func(*cobra.Command)
	addHelp = func(cmd *cobra.Command) {
		texts["the help of "+cmd.CommandPath()] = cmd.Long + "\n```sh\n" + cmd.Example + "\n```"
		for _, child := range cmd.Commands() {
			addHelp(child)
		}
	}
	addHelp(newSilentRoot())

	checked := 0
	for name, text := range texts {
		for _, line := range commandLines(text) {
			checked++
			if err := checkCommandLine(line); err != nil && line != "to-pubsub" && line != "to-kafka" { // those two name spans
				t.Errorf("%s: topicferry %s: %v", name, line, err)
			}
		}
	}
	if checked < 100 {
		t.Errorf("only %d command lines were found", checked)
	}
}

func TestAWrongCommandLineIsFound(t *testing.T) {
	for page, sound := range map[string]bool{
		"Run `topicferry dlq list --route orders`.":             true,
		"Run `topicferry dlq lst`.":                             false,
		"Run `topicferry plan --chek`.":                         false,
		"```sh\ntopicferry plan \\\n  --chek\n```":              false,
		"```sh\ntopicferry plan | grep --count x # --not\n```":  true,
		"```sh\nmake && A=b bin/topicferry plna\n```":           false,
		"```text\n$ topicferry status --wach\ntopicferry:\n```": false,
	} {
		if lines := commandLines(page); len(lines) != 1 || (checkCommandLine(lines[0]) == nil) != sound {
			t.Errorf("%q: found %q", page, lines)
		}
	}
}

// schemaFile is absolute, as tests change their folder.
var schemaFile, _ = filepath.Abs("../../docs/topicferry.schema.json")

// requireFitsSchema fails if an editor would mark a config that a command wrote.
func requireFitsSchema(t *testing.T, text string) {
	t.Helper()
	e, err := editor.Open(schemaFile)
	if err == nil {
		err = e.Check(text)
	}
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
}
