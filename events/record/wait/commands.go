package wait

import (
	"regexp"
	"strings"
	"text/template"
)

// People paste the commands in advice into a shell, and the names in them come from the cluster or from a file.
// So each command in a template is found when it is defined, and prints a fact only if that looks like a name.

const factPattern = `\{\{(\$?\.\w*|or [^}]*)\}\}`

var (
	fact = regexp.MustCompile(factPattern)
	// A command runs to the next ", " or ": ", or to the next action that is not a fact.
	command = regexp.MustCompile(`\b(kubectl|opslog) [a-z]([^,:{]|[,:][^ {]|[,:]?` + factPattern + `|\{\{args [^}]*\}\})*`)
	// plain is what a shell reads as one word, and a program not as a flag.
	plain = regexp.MustCompile(`^(\w[\w.:/=@,+-]*)?$`)
)

// runMark stands on both sides of a command, until a line has been rendered.
const runMark = "\x02"

var functions = template.FuncMap{"arg": arg, "args": args}

func arg(name string) string {
	if !plain.MatchString(name) {
		return "NAME"
	}
	return name
}

// args is for a fact that lists several names.
func args(names string) string {
	words := strings.Fields(names)
	for i, word := range words {
		words[i] = arg(word)
	}
	return strings.Join(words, " ")
}

func guardFacts(text string) string {
	return fact.ReplaceAllStringFunc(text, func(action string) string {
		if action == "{{.describe}}" {
			return action
		}
		return "{{arg (" + strings.Trim(action, "{}") + ")}}"
	})
}

// markCommands takes only what holds a fact for a command, since a line may also just speak of one.
func markCommands(line string) string {
	return command.ReplaceAllStringFunc(line, func(text string) string {
		if !strings.Contains(text, "{{") {
			return text
		}
		return runMark + guardFacts(text) + runMark
	})
}
