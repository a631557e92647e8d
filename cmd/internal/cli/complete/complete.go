// Package complete offers a shell the names of ops, Clusters, namespaces and their parts.
//
// It tells what a command takes from its usage line and the names of its flags, so a new command needs nothing here.
package complete

import (
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/opslog/opslog/cmd/internal/cli/source"
	"github.com/opslog/opslog/events/record"
)

const (
	clusterPrefix = "cluster/"
	rolloutPrefix = "rollout/"
)

// Attach gives completions to cmd and every command beneath it.
func Attach(cmd *cobra.Command) {
	if !cmd.HasSubCommands() && cmd.ValidArgsFunction == nil {
		cmd.ValidArgsFunction = forArguments(cmd)
	}
	for _, flags := range []*pflag.FlagSet{cmd.Flags(), cmd.PersistentFlags()} {
		flags.VisitAll(func(flag *pflag.Flag) {
			if find := forFlag(cmd, flag); find != nil {
				_ = cmd.RegisterFlagCompletionFunc(flag.Name, flagValues(flag, find)) // It fails only if the flag has one already.
			}
		})
	}
	for _, sub := range cmd.Commands() {
		Attach(sub)
	}
}

func forArguments(cmd *cobra.Command) cobra.CompletionFunc {
	_, usage, _ := strings.Cut(cmd.Use, " ")
	words := strings.FieldsFunc(usage, func(r rune) bool { return strings.ContainsRune(" []()|.", r) })
	var find finder
	switch {
	case len(words) == 0:
		return cobra.NoFileCompletions
	case slices.Contains(words, clusterPrefix+"NAME") && slices.Contains(words, "OP"):
		find = subjects
	case slices.Contains(words, clusterPrefix+"NAME"):
		find = prefixedClusters
	case slices.Contains(words, rolloutPrefix+"NAME"):
		find = opsAndRollouts
	case slices.Contains(words, "ROLLOUT"):
		find = named(record.KindOpsRollout)
	case words[0] == "OPSDEF":
		find = definitionThenCluster
	case slices.Contains(words, "OP"):
		find = named(record.KindOpsRequest)
	case slices.Contains(words, "CLUSTER"):
		find = named(record.KindCluster)
	default:
		return nil
	}
	takesMany := strings.Contains(usage, "...") || words[0] == "OPSDEF"
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 && !takesMany {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return choose(lookUp(cmd, args, find), typed, args), cobra.ShellCompDirectiveNoFileComp
	}
}

func forFlag(cmd *cobra.Command, flag *pflag.Flag) finder {
	switch flag.Name {
	case "namespace", "namespaces":
		return namespaces
	case "context":
		return contexts
	case "cluster":
		if source.Redefines(cmd, flag.Name) {
			return named(record.KindCluster)
		}
	case "name":
		// Elsewhere it names an op that is yet to be made.
		if cmd.Name() == "list-ops" {
			return named(record.KindOpsRequest)
		}
	case "components":
		return components
	case "backup", "parent-backup":
		return named(record.KindBackup)
	case "policy":
		return named(record.KindBackupPolicy)
	case "instance", "instances", "candidate", "offline-instances":
		return instances
	case "online-instances":
		return offlineInstances
	}
	return nil
}

// flagValues completes a flag's value, or the last of those in a list with commas.
func flagValues(flag *pflag.Flag, find finder) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		var earlier string
		if flag.Value.Type() == "stringSlice" {
			earlier = typed[:strings.LastIndex(typed, ",")+1]
		}
		names := choose(lookUp(cmd, args, find), typed[len(earlier):], strings.Split(earlier, ","))
		return prefixed(earlier, names), cobra.ShellCompDirectiveNoFileComp
	}
}

// choose returns the names that go on from what was typed, less those given already.
func choose(names []string, typed string, given []string) []string {
	chosen := map[string]bool{}
	for _, name := range names {
		if strings.HasPrefix(name, typed) && !slices.Contains(given, name) {
			chosen[name] = true
		}
	}
	return slices.Sorted(maps.Keys(chosen))
}

func prefixed(prefix string, names []string) (all []string) {
	for _, name := range names {
		all = append(all, prefix+name)
	}
	return all
}
