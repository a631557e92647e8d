package configfile

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"
)

// Redis quotes arguments in a way of its own, which no shell's lexer has:
// # is a character like any other, and so is a backslash outside quotes.
const redisArgument = `"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^\s"']+`

var (
	redisArguments = regexp.MustCompile(redisArgument)
	redisValue     = regexp.MustCompile(`^(?:(?:` + redisArgument + `)(?:\s+|$))+$`)
)

// setDirective takes a value as Redis' arguments. A name may go on into the first of them, as in "client-output-buffer-limit normal".
func setDirective(text, name string, value Value) (string, error) {
	wanted, err := oneLine(value)
	if err != nil {
		return "", err
	}
	if wanted = cmp.Or(wanted, `""`); !redisValue.MatchString(wanted) {
		return "", errors.New("the value has a quote that does not enclose a whole argument")
	}
	file, words := splitLines(text), strings.Fields(name)
	var has []int
	var old []string
	for i, line := range file {
		arguments := redisArguments.FindAllString(line, -1)
		if len(arguments) >= len(words) && slices.EqualFunc(arguments[:len(words)], words, strings.EqualFold) {
			has, old = append(has, i), arguments[len(words):]
		}
	}
	if len(has) == 1 && slices.Equal(old, redisArguments.FindAllString(wanted, -1)) {
		return text, nil
	}
	return file.put(name+" "+wanted, has, len(file)), nil
}
