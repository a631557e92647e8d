// Package cli is the command tree that opslog and kubectl-opslog share.
package cli

import (
	"context"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/opslog/opslog/cmd/internal/cli/auditor"
	"github.com/opslog/opslog/cmd/internal/cli/cluster"
	"github.com/opslog/opslog/cmd/internal/cli/complete"
	"github.com/opslog/opslog/cmd/internal/cli/console"
	"github.com/opslog/opslog/cmd/internal/cli/doctor"
	"github.com/opslog/opslog/cmd/internal/cli/dumper"
	"github.com/opslog/opslog/cmd/internal/cli/history"
	"github.com/opslog/opslog/cmd/internal/cli/ui"
	"github.com/opslog/opslog/cmd/internal/cli/uninstall"
	"github.com/opslog/opslog/cmd/internal/cli/version"
	"github.com/opslog/opslog/cmd/internal/release"
)

// Main runs a command tree, and exits with its status.
func Main(root *cobra.Command) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	// kubectl asks a program of this name for a plugin's completions.
	if strings.HasPrefix(filepath.Base(os.Args[0]), "kubectl_complete-") {
		root.SetArgs(append([]string{cobra.ShellCompRequestCmd}, os.Args[1:]...))
	}
	err := root.ExecuteContext(ctx)
	if err != nil {
		for line := range strings.Lines("opslog: " + err.Error()) {
			console.Linef(os.Stderr, "%s", strings.TrimSuffix(line, "\n"))
		}
	}
	os.Exit(console.ExitCode(err))
}

// Root returns the command tree. The programs differ in the two things that serve or open a data folder.
func Root(serving []*cobra.Command, verifyFolder auditor.FolderVerifier) *cobra.Command {
	cmd := &cobra.Command{
		Use:           "opslog",
		Short:         "Run, explain and audit operations on database clusters",
		Version:       release.Version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	if strings.HasPrefix(filepath.Base(os.Args[0]), "kubectl-") {
		cmd.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl opslog"}
	}
	group := func(title string, commands ...*cobra.Command) {
		cmd.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, sub := range commands {
			sub.GroupID = title
			cmd.AddCommand(sub)
		}
	}
	group("Operate", append(cluster.OpCommands(), cluster.Command(), cluster.RolloutCommand())...)
	group("Explain", append(history.Commands(), dumper.Command(), ui.Command())...)
	group("Audit", auditor.Commands(verifyFolder)...)
	group("Serve", append(serving, doctor.Command(), uninstall.Command())...)
	cmd.AddCommand(version.Command())
	complete.Attach(cmd)
	return cmd
}
