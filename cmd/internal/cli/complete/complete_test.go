package complete_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/opslog/opslog/cmd/internal/cli"
)

// Attach reads usage lines, so a new word in one must be taught to it or be listed here.
func TestEveryArgumentIsCompletedOrIsNoName(t *testing.T) {
	var check func(*cobra.Command)
	check = func(cmd *cobra.Command) {
		_, usage, _ := strings.Cut(cmd.Use, " ")
		first, _, _ := strings.Cut(usage, " ")
		isNoName := slices.Contains([]string{"", "FILE"}, first) || strings.HasPrefix(first, "--")
		if cmd.ValidArgsFunction == nil && !isNoName {
			t.Errorf("nothing completes %s", cmd.UseLine())
		}
		for _, sub := range cmd.Commands() {
			check(sub)
		}
	}
	check(cli.Root(nil, nil))
}
