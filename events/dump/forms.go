package dump

import (
	"bytes"
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
)

// MakeOne ends a message that asks for other evidence.
const MakeOne = "to make a file that opslog reads, run: opslog dump cluster/NAME -n NAMESPACE --to dump.json"

// headBytes is how much of a text its form is told by.
const headBytes = 8 << 10

const logForm = "the log of a controller or a container"

// manifestStart matches the beginning of what kubectl, jq or opslog dump writes.
var manifestStart = regexp.MustCompile(
	`^(?:\s*(?:#.*|---.*)\n)*[\s\[{-]*"?(?:apiVersion|kind|items|metadata|type|object|time|` + formatField + `)"?\s*:`)

// textForms are what people paste in place of objects. Each is known by one of its lines.
var textForms = []struct {
	name string
	line *regexp.Regexp
}{
	{"the output of kubectl describe", regexp.MustCompile(`(?m)^\s*(?:` +
		`(?:Name|Namespace|API Version|Last Transition Time|Restart Count):[ \t]+\S|(?:Status|Conditions|Events):\s*$|Type +Reason +Age)`)},
	{"a table from kubectl get", regexp.MustCompile(`(?m)^\s*(?:NAMESPACE|NAME|LAST SEEN)(?:[ \t]+[A-Z][A-Z()/-]*)+\s*$`)},
	// A line may begin with its pod. Then come a date, klog's header, seconds since 1970, logfmt, JSON, or Redis' header.
	{logForm, regexp.MustCompile(`(?m)^(?:[^\s:]+[ \t]+)?\s*\[?(?:\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:\d\d|[IWEF]\d{4} \d\d:\d\d|` +
		`1\.\d+e\+09\s|(?:time|ts|level)=|\{"(?:level|ts)":|\d+:[MSCX] \d\d )`)},
}

// checkForm refuses a text that is of a known form other than objects.
func checkForm(text []byte) error {
	if form := formOf(text); form != "" {
		return fmt.Errorf("it is %s, which does not hold the objects themselves; %s", form, MakeOne)
	}
	return nil
}

// formOf returns the form whose line comes first, or "".
func formOf(text []byte) (name string) {
	head := text[:min(len(text), headBytes)]
	if isJSONLog(head) {
		return logForm
	}
	// A manifest may quote any of them.
	if manifestStart.Match(head) {
		return ""
	}
	first := len(head)
	for _, form := range textForms {
		if at := form.line.FindIndex(head); at != nil && at[0] < first {
			name, first = form.name, at[0]
		}
	}
	if name != "" && beginsWithObject(text) {
		return ""
	}
	return name
}

// beginsWithObject parses the first document, whose keys may come in any order.
func beginsWithObject(text []byte) bool {
	var first map[string]json.RawMessage
	raw, err := Documents(text)()
	if err != nil || json.Unmarshal(raw, &first) != nil {
		return false
	}
	return first["metadata"] != nil || first["items"] != nil || first[formatField] != nil
}

// isJSONLog reads the first line only. An Event has a message too, but also metadata.
func isJSONLog(head []byte) bool {
	var line map[string]json.RawMessage
	if json.NewDecoder(bytes.NewReader(head)).Decode(&line) != nil || line["metadata"] != nil {
		return false
	}
	return line["msg"] != nil || line["message"] != nil || line["log"] != nil
}

// mayHoldObjects reports whether a file among others is worth parsing.
func mayHoldObjects(name string, text []byte) bool {
	extension := strings.ToLower(path.Ext(name))
	if slices.Contains([]string{".json", ".jsonl", ".yaml", ".yml"}, extension) {
		return true
	}
	// Markdown may begin with YAML of its own.
	return extension != ".md" && manifestStart.Match(text[:min(len(text), headBytes)])
}
