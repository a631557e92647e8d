// Command kubectl-opslog is opslog as a kubectl plugin, without the verbs that
// serve or open a data folder. So it links neither NATS nor Pebble.
package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/opslog/opslog/cmd/internal/cli"
	"github.com/opslog/opslog/cmd/internal/cli/auditor"
	"github.com/opslog/opslog/cmd/internal/cli/fleet"
	"github.com/opslog/opslog/events/proof"
)

func main() { cli.Main(root()) }

func root() *cobra.Command {
	hub := absentWith("hub", "List a hub's sites, and prepare senders and sites for it", fleet.Commands()...)
	hub.AddCommand(absent("enrol", "enroll"), absent("revoke"), absent("accept"), absent("bus-config"), absent("leave"))
	archive := absentWith("archive", "Verify archived segments", auditor.ArchiveVerifyCommand())
	serving := []*cobra.Command{absent("run"), hub, absent("rebuild"), archive, absent("backup"), absent("restore"), absent("recover")}
	return cli.Root(serving, func(context.Context, string, string, string, *proof.Keys, string) (proof.Report, error) {
		return proof.Report{}, onlyInOpslog("verify --data")
	})
}

func onlyInOpslog(verb string) error {
	return fmt.Errorf("%q is not in the kubectl plugin: run \"opslog %s\" with the opslog program", verb, verb)
}

// absent stands for a verb that only opslog has, whatever flags and arguments follow it.
func absent(name string, aliases ...string) *cobra.Command {
	return &cobra.Command{
		Use: name, Aliases: aliases, Short: "Only the opslog program has this verb", Hidden: true, DisableFlagParsing: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return onlyInOpslog(strings.TrimPrefix(cmd.CommandPath(), cmd.Root().CommandPath()+" "))
		},
	}
}

// absentWith is absent for a verb that has others beneath it, which the plugin does have.
func absentWith(name, short string, present ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short, DisableFlagParsing: true}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case slices.Contains(args, "--help"), slices.Contains(args, "-h"):
			return cmd.Help()
		case len(args) > 0 && !strings.HasPrefix(args[0], "-"):
			return cobra.NoArgs(cmd, args)
		}
		return onlyInOpslog(name)
	}
	cmd.AddCommand(present...)
	return cmd
}
