package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/observe/logging"
	"github.com/topicferry/topicferry/internal/ui/terminal"
)

// app is what commands share. Results go to stdout; logs, progress and questions go to stderr.
// A command takes its context from cmd.Context(), which SIGINT and SIGTERM cancel.
type app struct {
	stdin  io.Reader
	stdout io.Writer
	// stderr keeps logs and notes above the progress bar.
	stderr *terminal.Bar
	// interactive is whether someone is there to answer a question.
	interactive bool

	configPath string
	output     outputFormat
	yes        bool

	log *zap.Logger
	// writeErr is the first failure of printf or show, which fails the command.
	writeErr error
}

func newApp(stdin io.Reader, stdout, stderr io.Writer) *app {
	return &app{
		stdin: stdin, stdout: stdout, stderr: terminal.NewBar(stderr),
		interactive: terminal.IsInput(stdin) && terminal.IsOutput(stderr),
		output:      outputText,
	}
}

// loadConfig loads the file that --config names. Its error is of the kind Invalid.
func (a *app) loadConfig() (*config.Config, error) {
	return config.Load(a.configPath)
}

// loadConfigAndWarn shows validate's warnings on stderr, since a mistyped variable can mean another project.
func (a *app) loadConfigAndWarn() (*config.Config, error) {
	cfg, err := a.loadConfig()
	if err == nil {
		for _, warning := range cfg.Warnings() {
			a.notef("%s\n", terminal.Safe(warning.String()))
		}
	}
	return cfg, err
}

// logger returns the process's logger, which the first call builds from settings.
func (a *app) logger(settings config.Log) *zap.Logger {
	if a.log == nil {
		a.log = logging.New(settings, a.stderr)
	}
	return a.log
}

// wantsJSON reports whether --output json was given.
func (a *app) wantsJSON() bool { return a.output == outputJSON }

// printJSON writes a result to stdout as one JSON document.
func (a *app) printJSON(result any) error {
	encoder := json.NewEncoder(a.stdout)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(result); err != nil {
		return fmt.Errorf("writing the result: %w", err)
	}
	return nil
}

// show writes a result to stdout: as JSON if that was asked for, and otherwise as text, which must be safe to show.
func (a *app) show(result any, text string) {
	if a.wantsJSON() {
		a.writeErr = cmp.Or(a.writeErr, a.printJSON(result))
	} else {
		a.printf("%s", text)
	}
}

// printf writes a result to stdout. Pass text from records, files or servers through terminal.Safe.
func (a *app) printf(format string, args ...any) {
	if _, err := fmt.Fprintf(a.stdout, format, args...); err != nil && a.writeErr == nil {
		a.writeErr = fmt.Errorf("writing the result: %w", err)
	}
}

// notef writes to stderr, where a failure has nowhere to be reported.
func (a *app) notef(format string, args ...any) {
	_, _ = fmt.Fprintf(a.stderr, format, args...)
}

// outputFormat is the value of --output.
type outputFormat string

const (
	outputText outputFormat = "text"
	outputJSON outputFormat = "json"
)

func (o *outputFormat) String() string { return string(*o) }

func (o *outputFormat) Type() string { return "text|json" }

func (o *outputFormat) Set(value string) error {
	switch format := outputFormat(strings.ToLower(value)); format {
	case outputText, outputJSON:
		*o = format
		return nil
	default:
		return errors.New("use text or json")
	}
}

// commandLine writes a command that someone may paste, for the config that this one has read.
func (a *app) commandLine(words ...string) string {
	if a.configPath != "topicferry.yaml" {
		words = append(slices.Clone(words), "--config", a.configPath)
	}
	line := "topicferry"
	for _, word := range words {
		line += " " + terminal.ShellWord(word)
	}
	return line
}
