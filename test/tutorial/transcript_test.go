package tutorial

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

// A step is a command in a console block of a page, with the output shown beneath it.
type step struct {
	line    int
	command string
	shown   []string
}

// steps reads the console blocks of a page. A command starts with "$ ".
func steps(t *testing.T, page string) (all []step) {
	t.Helper()
	text, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	inBlock, inStep := false, false
	for i, line := range strings.Split(string(text), "\n") {
		command, isCommand := strings.CutPrefix(line, "$ ")
		switch {
		case strings.HasPrefix(line, "```"):
			inBlock, inStep = line == "```console", false
		case inBlock && isCommand:
			all, inStep = append(all, step{line: i + 1, command: command}), true
		case inStep:
			last := &all[len(all)-1]
			last.shown = append(last.shown, line)
		case inBlock:
			t.Fatalf("%s:%d: output without a command", page, i+1)
		}
	}
	if len(all) == 0 {
		t.Fatalf("%s has no commands", page)
	}
	return all
}

// varying is all that may differ between the page and a run. Each pattern is masked on both sides, in this order.
var varying = []struct {
	pattern *regexp.Regexp
	mask    string
}{
	{regexp.MustCompile(`\d{4}-\d\d-\d\d(T\d\d:\d\d:\d\dZ)?|\d\d:\d\d:\d\d`), "TIME"},
	{regexp.MustCompile(`\b(\d+m)?\d+(\.\d+)?s\b`), "DURATION"},
	{regexp.MustCompile(`(#|record )\d+`), "${1}N"},
	{regexp.MustCompile(`\d+ (records|decisions)`), "N $1"},
	{regexp.MustCompile(`127\.0\.0\.1:\d+`), "ADDRESS"},
	{regexp.MustCompile(`"[^"]*/opslog-sandbox-\d+/`), `"SANDBOX/`},
	{regexp.MustCompile(`kubeconfig-\d+`), "kubeconfig-N"},
	{regexp.MustCompile(`log [a-z0-9]{26}`), "log ID"},
	// A column is as wide as the values above.
	{regexp.MustCompile(`[ \t]+`), " "},
}

func masked(lines []string) (out []string) {
	for _, line := range lines {
		for _, v := range varying {
			line = v.pattern.ReplaceAllString(line, v.mask)
		}
		out = append(out, strings.TrimSpace(line))
	}
	return out
}

func lines(output string) []string {
	if output == "" {
		return nil
	}
	return strings.Split(strings.TrimSuffix(output, "\n"), "\n")
}

// shows reports whether the page shows this output.
func (s step) shows(output string) bool { return match(masked(s.shown), masked(lines(output))) }

// match compares line by line. A shown line "..." stands for any number of printed ones.
func match(shown, printed []string) bool {
	switch {
	case len(shown) == 0:
		return len(printed) == 0
	case shown[0] == "...":
		for skipped := range len(printed) + 1 {
			if match(shown[1:], printed[skipped:]) {
				return true
			}
		}
		return false
	}
	return len(printed) > 0 && shown[0] == printed[0] && match(shown[1:], printed[1:])
}

func TestOnlyWhatVariesIsForgiven(t *testing.T) {
	s := step{shown: []string{"09:00:00  +0.1s  #12  Pod/db-2 requests 200m", "...", "Running 0/3"}}
	for output, want := range map[string]bool{
		"10:11:12 +1m02s #345 Pod/db-2 requests 200m\nRunning 0/3\n":         true,
		"10:11:12 +1m02s #345 Pod/db-2 requests 200m\none\ntwo\nRunning 0/3": true,
		"10:11:12 +1m02s #345 Pod/db-1 requests 200m\nRunning 0/3":           false,
		"10:11:12 +1m02s #345 Pod/db-2 requests 300m\nRunning 0/3":           false,
		"10:11:12 +1m02s #345 Pod/db-2 requests 200m\nRunning 1/3":           false,
		"10:11:12 +1m02s #345 Pod/db-2 requests 200m\nRunning 0/3\nmore":     false,
		"10:11:12 +1m02s #345 Pod/db-2 requests 200m":                        false,
		"": false,
	} {
		if got := s.shows(output); got != want {
			t.Errorf("%q: got %v, want %v", output, got, want)
		}
	}
}
