package configfile

import (
	"regexp"
	"strings"

	"gopkg.in/ini.v1"
)

// iniFile is one whose parameters are in a section, or before the first if that has no name.
type iniFile struct{ section string }

var (
	iniHeader = regexp.MustCompile(`^\s*\[([^\]]*)\]`)
	iniQuoted = regexp.MustCompile(`^("([^"\\]|\\.)*"|'([^'\\]|\\.)*')$`)
)

// readINI reads one line. It returns nil for a comment, a blank line or one that makes no sense.
func readINI(line string) *ini.Key {
	options := ini.LoadOptions{
		AllowBooleanKeys: true, SpaceBeforeInlineComment: true, PreserveSurroundedQuote: true, KeyValueDelimiters: "=",
	}
	file, err := ini.LoadSources(options, []byte(line))
	if err != nil || len(file.Section("").Keys()) != 1 {
		return nil
	}
	return file.Section("").Keys()[0]
}

// SameName reports whether a database may take two names for one. MySQL reads a dash as an underscore.
func SameName(a, b string) bool {
	return strings.EqualFold(strings.ReplaceAll(a, "-", "_"), strings.ReplaceAll(b, "-", "_"))
}

func (f iniFile) set(text, name string, value Value) (string, error) {
	wanted, err := iniValue(value)
	if err != nil {
		return "", err
	}
	file := splitLines(text)
	var has []int
	var last *ini.Key
	end, inSection := -1, f.section == ""
	if inSection {
		end = 0
	}
	for i, line := range file {
		if header := iniHeader.FindStringSubmatch(line); header != nil {
			inSection = strings.EqualFold(strings.TrimSpace(header[1]), f.section)
		}
		if !inSection || strings.TrimSpace(line) == "" {
			continue
		}
		end = i + 1
		if key := readINI(line); key != nil && SameName(key.Name(), name) {
			has, last = append(has, i), key
		}
	}
	if len(has) == 1 && last.Value() == wanted && strings.Contains(file[has[0]], "=") {
		return text, nil
	}
	if last != nil {
		name = last.Name()
	}
	if end < 0 {
		file = file.insert(len(file), "["+f.section+"]")
		end = len(file)
	}
	return file.put(name+"="+wanted, has, end), nil
}

// iniValue puts in quotes a value of which a part would be taken for a comment or for a quotation.
func iniValue(value Value) (string, error) {
	text, err := oneLine(value)
	if err != nil || iniQuoted.MatchString(text) {
		return text, err
	}
	if key := readINI("key=" + text + "\n"); key != nil && key.Value() == text && !strings.ContainsAny(text, `#"'`) {
		return text, nil
	}
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(text) + `"`, nil
}
