package main

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/opslog/opslog/cmd/internal/cli"
	"github.com/opslog/opslog/cmd/internal/cli/console"
	"github.com/opslog/opslog/cmd/internal/cli/serve"
)

// serving are the verbs that only opslog has.
var serving = []string{
	"run", "rebuild", "archive", "backup", "restore", "recover",
	"hub", "hub enrol", "hub revoke", "hub accept", "hub bus-config", "hub leave",
}

// verbs describes each command beneath cmd by its aliases and flags.
func verbs(cmd *cobra.Command, prefix string) map[string]string {
	all := map[string]string{}
	for _, sub := range cmd.Commands() {
		all[prefix+sub.Name()] = fmt.Sprintln(sub.Aliases) + sub.Flags().FlagUsages()
		maps.Copy(all, verbs(sub, prefix+sub.Name()+" "))
	}
	return all
}

func run(t *testing.T, line string) (string, error) {
	var out strings.Builder
	cmd := root()
	cmd.SetArgs(strings.Fields(line))
	cmd.SetOut(&out)
	err := cmd.ExecuteContext(t.Context())
	return out.String(), err
}

func TestThePluginHasEveryVerbThatDoesNotServe(t *testing.T) {
	want, got := verbs(cli.Root(serve.Commands(), serve.VerifyFolder), ""), verbs(root(), "")
	if wanted, listed := slices.Sorted(maps.Keys(want)), slices.Sorted(maps.Keys(got)); !slices.Equal(wanted, listed) {
		t.Fatalf("opslog knows\n%q\nand the plugin\n%q", wanted, listed)
	}
	for verb := range want {
		if same := got[verb] == want[verb]; same == slices.Contains(serving, verb) {
			t.Errorf("%s takes, in opslog:\n%s\nand in the plugin:\n%s", verb, want[verb], got[verb])
		}
	}
}

func TestAVerbThatOnlyOpslogHasSaysSo(t *testing.T) {
	lines := map[string]string{"verify --data folder": "verify --data", "hub enroll eu-1": "hub enrol", "run --help": "run"}
	for _, verb := range serving {
		lines[verb], lines[verb+" --data folder"] = verb, verb
	}
	for line, verb := range lines {
		_, err := run(t, line)
		if console.ExitCode(err) != 2 || !strings.Contains(err.Error(), `run "opslog `+verb+`"`) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s: %v", line, err)
		}
	}
}

func TestTheVerbsBeneathAnAbsentOneAreReached(t *testing.T) {
	if help, err := run(t, "hub --help"); err != nil || !strings.Contains(help, "leaf-config") || strings.Contains(help, "revoke") {
		t.Errorf("hub --help: %v\n%s", err, help)
	}
	if _, err := run(t, "hub nosuch"); err == nil || !strings.Contains(err.Error(), "unknown command") {
		t.Errorf("hub nosuch: %v", err)
	}
	public, err := run(t, "hub sender oncall --to "+filepath.Join(t.TempDir(), "key"))
	if err != nil || !strings.HasPrefix(public, "oncall+") {
		t.Errorf("hub sender: %q, %v", public, err)
	}
}
