package cluster

import (
	"slices"
	"testing"
)

func TestTheEditorNeedsNoShellOnWindows(t *testing.T) {
	for line, want := range map[string][]string{
		" ":                                  {"notepad"},
		"code --wait":                        {"code", "--wait"},
		`"C:\Program Files\Vim\gvim.exe" -f`: {`C:\Program Files\Vim\gvim.exe`, "-f"},
	} {
		if got := editorCommand("windows", line); !slices.Equal(got, want) {
			t.Errorf("%s runs %q, not %q", line, got, want)
		}
	}
}
