package reference

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// CommandsPage is the page of every command, from their help texts.
func CommandsPage(root *cobra.Command) string {
	var page strings.Builder
	page.WriteString("# Commands\n" + generatedNote("the help texts") + prose(root.Long) + tableHead("Command", "What it does"))
	commands := commandsBelow(root)
	for _, cmd := range commands {
		page.WriteString(row("["+code(nameOf(cmd))+"](#"+strings.ReplaceAll(nameOf(cmd), " ", "-")+")", markdown(cmd.Short)))
	}
	page.WriteString("\nEvery command takes `--help`, and these flags. `topicferry completion --help` tells how to set up a shell's completion.\n")
	page.WriteString(flagTable(root.PersistentFlags()))
	for _, cmd := range commands {
		page.WriteString("\n## " + nameOf(cmd) + "\n")
		if !cmd.HasSubCommands() {
			page.WriteString("\n" + code(cmd.UseLine()) + "\n")
		}
		page.WriteString(prose(cmp.Or(cmd.Long, cmd.Short+".")))
		page.WriteString(flagTable(cmd.LocalFlags()))
		if cmd.Example != "" && !cmd.HasSubCommands() {
			page.WriteString("\n```sh\n" + indent.ReplaceAllString(cmd.Example, "") + "\n```\n")
		}
	}
	return page.String()
}

var indent = regexp.MustCompile(`(?m)^  `)

func commandsBelow(parent *cobra.Command) (all []*cobra.Command) {
	for _, cmd := range parent.Commands() {
		if cmd.IsAvailableCommand() {
			all = append(append(all, cmd), commandsBelow(cmd)...)
		}
	}
	return all
}

func nameOf(cmd *cobra.Command) string {
	return strings.TrimPrefix(cmd.CommandPath(), cmd.Root().Name()+" ")
}

// prose keeps the layout of a paragraph's indented lines, which are a table or commands.
func prose(help string) (text string) {
	for block := range strings.SplitSeq(strings.TrimSpace(help), "\n\n") {
		lines := strings.Split(block, "\n")
		laidOut := slices.IndexFunc(lines, indent.MatchString)
		if laidOut < 0 {
			laidOut = len(lines)
		}
		if laidOut > 0 {
			text += paragraph(markdown(strings.Join(lines[:laidOut], " ")))
		}
		if laidOut < len(lines) {
			text += "\n```text\n" + indent.ReplaceAllString(strings.Join(lines[laidOut:], "\n"), "") + "\n```\n"
		}
	}
	return text
}

func flagTable(flags *pflag.FlagSet) string {
	rows := ""
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Hidden {
			return
		}
		value, usage := pflag.UnquoteUsage(flag)
		name, fallback := strings.TrimSpace("--"+flag.Name+" "+value), code(idleUnits.ReplaceAllString(flag.DefValue, "$1"))
		if flag.Shorthand != "" {
			name = "-" + flag.Shorthand + ", " + name
		}
		if slices.Contains([]string{"false", "0", "0s", "[]"}, flag.DefValue) {
			fallback = ""
		}
		if flag.Annotations[cobra.BashCompOneRequiredFlag] != nil {
			fallback = "required"
		}
		rows += row(code(name), fallback, markdown(usage))
	})
	if rows == "" {
		return ""
	}
	return tableHead("Flag", "Default", "Meaning") + rows
}
