package apis

import (
	"testing"
)

func TestMatches(t *testing.T) {
	for pattern, want := range map[string]bool{
		"mysql-8.0-1.0.2": true,
		"mysql":           true,
		"sql":             false, // no metacharacter, so only a prefix
		"8.0":             true,
		`^mysql-\d`:       true,
		"^sql":            false,
		"mysql-(":         false,
		"mysql-8.0-1.0.3": false,
	} {
		if got := Matches(pattern, "mysql-8.0-1.0.2"); got != want {
			t.Errorf("Matches(%q) = %t, want %t", pattern, got, want)
		}
	}
}

func TestNames(t *testing.T) {
	workload := WorkloadName("c", "db")
	if got := HeadlessServiceName(workload) + " " + ClaimName("data", workload+"-0"); got != "c-db-headless data-c-db-0" {
		t.Errorf("got %q", got)
	}
}
