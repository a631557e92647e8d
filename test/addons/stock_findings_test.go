package addons

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// findings is the folder in which recordings are kept, or "" for none.
type findings string

func (f findings) path(e stockExample, side, extension string) string {
	return filepath.Join(string(f), e.namespace+"."+side+extension)
}

// load returns a recording that was made from the same input, or nil.
func (f findings) load(e stockExample, side, input string) *recording {
	var r recording
	if text, err := os.ReadFile(f.path(e, side, ".json")); f == "" || err != nil || json.Unmarshal(text, &r) != nil || r.Input != input {
		return nil
	}
	return &r
}

// save writes a recording for the next run, and its facts for a reader.
func (f findings) save(t *testing.T, e stockExample, side string, r *recording) {
	if f == "" {
		return
	}
	must(t, os.MkdirAll(string(f), 0o755))
	must(t, os.WriteFile(f.path(e, side, ".json"), []byte(compact(r)), 0o644))
	var text strings.Builder
	all := r.facts()
	for _, st := range r.Stages {
		if st.Stuck != "" {
			fmt.Fprintf(&text, "%s is stuck: %s\n\n", st.Name, st.Stuck)
		}
	}
	for _, st := range r.Stages {
		writeFacts(&text, st.Name, all)
	}
	must(t, os.WriteFile(f.path(e, side, ".txt"), []byte(text.String()), 0o644))
}

var podOrdinal = regexp.MustCompile(`^(\S+ pod \S+)-\d+ `)

// writeFacts leaves out what a pod shares with an earlier one of its component, and prints a long value once.
func writeFacts(text *strings.Builder, stage string, all facts) {
	printed, firstAt := map[string]bool{}, map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(all)) {
		value := all[key]
		alike := podOrdinal.ReplaceAllString(key, "$1 ") + "=" + value
		if !strings.HasPrefix(key+" ", stage+" ") || printed[alike] {
			continue
		}
		switch printed[alike] = true; {
		case len(value) > 200 && firstAt[value] != "":
			fmt.Fprintf(text, "%s = as in %s\n", key, firstAt[value])
		case strings.Contains(value, "\n"):
			fmt.Fprintf(text, "%s =\n\t| %s\n", key, strings.ReplaceAll(value, "\n", "\n\t| "))
		default:
			fmt.Fprintf(text, "%s = %s\n", key, value)
		}
		if firstAt[value] == "" {
			firstAt[value] = key
		}
	}
}
