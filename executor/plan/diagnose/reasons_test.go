package diagnose

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"testing"
	"time"
)

func matchesIn(t *testing.T, path, pattern string) [][]string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return regexp.MustCompile(pattern).FindAllStringSubmatch(string(text), -1)
}

func TestEveryReasonHasARule(t *testing.T) {
	var declared, ruled []string
	for _, match := range matchesIn(t, "../../../events/record/wait.go", `Reason = "(\w+)"`) {
		declared = append(declared, match[1])
	}
	for _, rule := range Rules {
		ruled = append(ruled, string(rule.Reason))
	}
	slices.Sort(declared)
	if slices.Sort(ruled); !slices.Equal(declared, ruled) {
		t.Errorf("the reasons are\n%v\nand the rules are for\n%v", declared, ruled)
	}
}

func TestTheManualGivesEveryRule(t *testing.T) {
	var documented, want []string
	for _, row := range matchesIn(t, "../../../docs/reference/wait-reasons.md", "(?m)^\\| (`\\w+` \\| [^|]+ \\| [^|]+) \\|") {
		documented = append(documented, row[1])
	}
	for _, rule := range Rules {
		kind, patience := "fault", fmt.Sprintf("%.0f min", rule.Timeout.Minutes())
		switch {
		case rule.Timeout == Never:
			kind, patience = "hold", "never"
		case rule.Timeout == 0:
			patience = "at once"
		case rule.Timeout%time.Minute != 0:
			patience = fmt.Sprintf("%.0f s", rule.Timeout.Seconds())
		}
		if rule.Routine {
			kind = "routine"
		}
		want = append(want, fmt.Sprintf("`%s` | %s | %s", rule.Reason, kind, patience))
	}
	if !slices.Equal(documented, want) {
		t.Errorf("the rows of docs/reference/wait-reasons.md begin\n%q\nand should begin\n%q", documented, want)
	}
}
