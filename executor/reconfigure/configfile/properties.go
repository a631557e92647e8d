package configfile

import (
	"regexp"
	"strings"

	"github.com/magiconair/properties"
)

// Addons declare postgresql.conf as properties too. It differs in that a value is in single quotes, and may be followed by a comment.
var (
	singleQuoted = regexp.MustCompile(`^'((?:[^'\\]|''|\\.)*)'$`)
	quotedLine   = regexp.MustCompile(`^[^=]*=\s*('(?:[^'\\]|''|\\.)*')\s*(#.*)?\s*$`)
)

// readProperty reads one line. The name is empty for a comment, a blank line or one that makes no sense.
func readProperty(line string) (name, value string) {
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	read, err := loader.LoadBytes([]byte(line))
	if err != nil || read.Len() != 1 {
		return "", ""
	}
	name = read.Keys()[0]
	value, _ = read.Get(name)
	return name, value
}

// continues reports whether a line ends in a backslash that joins the next to it.
func continues(line string) bool {
	line = strings.TrimSpace(line)
	isComment := strings.HasPrefix(line, "#") || strings.HasPrefix(line, "!")
	return !isComment && (len(line)-len(strings.TrimRight(line, `\`)))%2 == 1
}

func logicalLines(text string) (joined lines) {
	open := false
	for _, line := range splitLines(text) {
		if open {
			joined[len(joined)-1] += line
		} else {
			joined = append(joined, line)
		}
		open = continues(line)
	}
	// Otherwise a line that is added would become part of the last.
	if open {
		joined = joined.insert(len(joined), "")
	}
	return joined
}

// quotesValues reports whether a file is in PostgreSQL's dialect, as far as its values show. Those with digits count for neither.
func quotesValues(file lines) bool {
	balance := 0
	for _, line := range file {
		if name, _ := readProperty(line); name != "" && quotedLine.MatchString(line) {
			balance++
		} else if name != "" && !strings.ContainsAny(line[strings.Index(line, "=")+1:], "0123456789") {
			balance--
		}
	}
	return balance > 0
}

func setProperty(text, name string, value Value) (string, error) {
	wanted, err := oneLine(value)
	if err != nil {
		return "", err
	}
	file := logicalLines(text)
	quoting := quotesValues(file)
	var has []int
	var last, old string
	for i, line := range file {
		if key, v := readProperty(line); key == name || quoting && strings.EqualFold(key, name) {
			has, last, old = append(has, i), line, strings.TrimSpace(v)
		}
	}
	written, separator := strings.ReplaceAll(wanted, `\`, `\\`), "="
	same := old == wanted
	if quoted := quotedLine.FindStringSubmatch(last); quoting || quoted != nil {
		written, separator = inSingleQuotes(wanted), " = "
		same = same || quoted != nil && quoted[1] == written
	} else if _, read := readProperty(name + separator + written); read != wanted {
		return "", errNotKept
	}
	if same && len(has) > 0 {
		return text, nil
	}
	return file.put(name+separator+written, has, len(file)), nil
}

// inSingleQuotes leaves a value that the user has quoted as it is.
func inSingleQuotes(text string) string {
	if singleQuoted.MatchString(text) {
		return text
	}
	return "'" + strings.NewReplacer(`\`, `\\`, `'`, `''`).Replace(text) + "'"
}
