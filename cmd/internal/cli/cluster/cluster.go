// Package cluster is the "opslog cluster" commands: kbcli's verbs, with its
// flags and columns.
//
// It also has the top-level commands that plan, steer and reverse one op.
//
// But for a plan and --site, the verbs talk only to Kubernetes, so they work whichever engine runs the
// ops. A verb checks all that it can before it creates anything.
package cluster

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/opslog/opslog/cmd/internal/cli/console"
)

// Command returns "cluster" with its verbs.
func Command() *cobra.Command {
	kube := genericclioptions.NewConfigFlags(true)
	cmd := &cobra.Command{
		Use:   "cluster",
		Short: "Operate and inspect database clusters",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	kube.AddFlags(cmd.PersistentFlags())

	addGroup := func(id, title string, verbs ...func(*genericclioptions.ConfigFlags) *cobra.Command) {
		cmd.AddGroup(&cobra.Group{ID: id, Title: title})
		for _, verb := range verbs {
			sub := verb(kube)
			sub.GroupID = id
			cmd.AddCommand(sub)
		}
	}
	addGroup("operate", "Operations:", vscaleCommand, scaleOutCommand, scaleInCommand, stopCommand, startCommand,
		restartCommand, volumeExpandCommand, upgradeCommand, promoteCommand, exposeCommand, configureCommand, backupCommand,
		restoreCommand, rebuildInstanceCommand, customOpsCommand, cancelOpsCommand, controlsCommand)
	addGroup("inspect", "Inspection:", listCommand, listInstancesCommand, listOpsCommand, describeOpsCommand)
	return cmd
}

// OpCommands returns the top-level commands that plan, steer and reverse one op.
func OpCommands() []*cobra.Command {
	return []*cobra.Command{
		planCommand(), pauseCommand(), resumeCommand(), approveCommand(), overrideCommand(), abortCommand(), undoCommand(),
	}
}

// oneName accepts exactly one argument, and says what it should be.
func oneName(what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 || args[0] == "" {
			return fmt.Errorf("%s needs the name of one %s, but got %q", cmd.Name(), what, args)
		}
		return nil
	}
}

// notef prints one line for the user on stderr, which keeps stdout for results.
func notef(cmd *cobra.Command, format string, args ...any) {
	console.Linef(cmd.ErrOrStderr(), format, args...)
}

// listOrNone words a list of choices for an error, and keeps a long one short.
func listOrNone(names []string) string {
	const most = 12
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return cmp.Or(strings.Join(names, ", "), "none")
}

func refuseRepeats(flag string, values []string) error {
	seen := make(map[string]bool, len(values))
	for _, value := range values {
		if seen[value] {
			return fmt.Errorf("--%s names %q twice", flag, value)
		}
		seen[value] = true
	}
	return nil
}

func texts[T any](items []T, text func(T) string) (all []string) {
	for _, item := range items {
		all = append(all, text(item))
	}
	return all
}
