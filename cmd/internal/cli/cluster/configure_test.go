package cluster

import (
	"slices"
	"strings"
	"testing"
)

func TestACommaEndsAValueOnlyIfItIsEscaped(t *testing.T) {
	for _, text := range []string{"a=1,b=hunter2,", "b=hunter2, ", "b=hunter2,,a=1", "b=,", `b=hunter2\,,`} {
		pairs, err := parsePairs("set", []string{text})
		if err == nil || !strings.Contains(err.Error(), `"b" ends with a comma`) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gives %q, %v", text, pairs, err)
		}
	}
	for text, want := range map[string][]pair{
		`a=1,b=2\,`: {{"a", "1"}, {"b", "2,"}},
		`a=\,,b=`:   {{"a", ","}, {"b", ""}},
		`a=x,,y`:    {{"a", "x,,y"}},
	} {
		if pairs, err := parsePairs("set", []string{text}); err != nil || !slices.Equal(pairs, want) {
			t.Errorf("%s gives %q, %v; want %q", text, pairs, err, want)
		}
	}
}

func TestSpacesAroundAnEqualsSignAreNotOfTheValue(t *testing.T) {
	pairs, err := parsePairs("set", []string{"max_connections = 2000, prefix= %m "})
	if want := []pair{{"max_connections", "2000"}, {"prefix", " %m "}}; err != nil || !slices.Equal(pairs, want) {
		t.Errorf("got %q, %v; want %q", pairs, err, want)
	}
}
