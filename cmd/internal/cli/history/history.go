// Package history is the commands that read the log: why, timeline, report and replay.
// They lay out what package explain words, and hold no logic of their own.
package history

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain"
)

// Commands returns why, timeline, report and replay.
func Commands() []*cobra.Command {
	return []*cobra.Command{whyCommand(), timelineCommand(), reportCommand(), replayCommand()}
}

// SubjectFlag adds --cluster, and returns a function that reads it with the argument.
func SubjectFlag(cmd *cobra.Command) func(args []string) (explain.Subject, error) {
	cluster := cmd.Flags().String("cluster", "", "cover this Cluster; the same as the argument cluster/NAME")
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) > 1 {
			return fmt.Errorf("%s takes one OP or cluster/NAME, but got %q", cmd.Name(), args)
		}
		return nil
	}
	return func(args []string) (explain.Subject, error) {
		subject := explain.Subject{Cluster: *cluster}
		if len(args) == 0 {
			return subject, nil
		}
		kind, name, qualified := strings.Cut(args[0], "/")
		if !qualified {
			kind, name = "ops", kind
		}
		// kubectl -o name prints the group too.
		kind, _, _ = strings.Cut(strings.ToLower(kind), ".")
		isOp := name != "" && slices.Contains([]string{"op", "ops", "opsrequest", "opsrequests"}, kind)
		isCluster := name != "" && slices.Contains([]string{"cluster", "clusters"}, kind)
		isOpsRollout := name != "" && slices.Contains([]string{"rollout", "rollouts", "opsrollout", "opsrollouts"}, kind)
		switch {
		case isOpsRollout && *cluster != "":
			return subject, fmt.Errorf("%s is of many Clusters, so leave out --cluster", args[0])
		case isOpsRollout:
			subject.Cluster = record.OpsRolloutKey("", name).Name
		case isOp:
			subject.Op = name
		case isCluster && (*cluster == "" || *cluster == name):
			subject.Cluster = name
		case isCluster:
			return subject, fmt.Errorf("%s and --cluster %s name different Clusters", args[0], *cluster)
		default:
			return subject, fmt.Errorf("%q is neither an op's name nor cluster/NAME; a namespace goes in -n", args[0])
		}
		return subject, nil
	}
}

func within(namespace string, subject explain.Subject) explain.Subject {
	subject.Namespace = namespace
	return subject
}

// headline says what an op is and how far it has come.
func headline(op explain.Op, now time.Time) string {
	text := fmt.Sprintf("%s/%s: %s of Cluster %s, %s", op.Namespace, op.Name, op.Type, op.Cluster, op.Phase)
	if op.Site != "" {
		text = "[" + op.Site + "] " + text
	}
	if op.Progress != "-/-" {
		text += " " + op.Progress
	}
	switch {
	case op.Created.IsZero():
	case op.Ending != nil:
		text += " after " + explain.Duration(op.Ending.Time.Sub(op.Created))
	default:
		text += ", " + explain.Duration(now.Sub(op.Created)) + " old"
	}
	if op.OpsRollout != "" {
		text += ", made by the OpsRollout " + op.OpsRollout
	}
	if op.Observed {
		text += " (observed)"
	}
	if op.Deleted {
		text += " (OpsRequest deleted)"
	}
	return text
}

// clockNote says what ages were measured against, unless that is the present.
func clockNote(c explain.Clock) string {
	switch c.NowSource {
	case explain.NowFile:
		return fmt.Sprintf("Ages are as of %s, the latest time in the file. If the file is fresh, add --now now.", explain.Stamp(c.Now))
	case explain.NowGiven:
		return fmt.Sprintf("Ages are as of %s, from --now.", explain.Stamp(c.Now))
	}
	return ""
}

// listedSites is how many sites in good order are listed one by one.
const listedSites = 10

// siteNotes says how fresh a hub's answer is.
func siteNotes(sites []explain.Site, now time.Time) (notes []string) {
	var unlisted int
	var oldest time.Duration
	for _, site := range sites {
		if site.State == explain.SiteConnected && len(sites) > listedSites {
			unlisted, oldest = unlisted+1, max(oldest, now.Sub(site.LastContact))
		} else {
			notes = append(notes, fmt.Sprintf("Site %s: %s: %s.", site.Name, site.State, site.Summary))
		}
	}
	if unlisted > 0 {
		notes = append(notes, fmt.Sprintf("%s connected, each heard within %s; opslog hub sites lists them.",
			explain.Count(unlisted, "site"), explain.Duration(oldest)))
	}
	return notes
}

// siteFlag returns the flag with which a suggested command asks about the same site, after a space, or nothing.
func siteFlag(site string) string {
	if site == "" {
		return ""
	}
	return " --site " + site
}

// program is how a suggested command begins. One who has only the plugin has no opslog.
func program(cmd *cobra.Command) string {
	return cmp.Or(cmd.Root().Annotations[cobra.CommandDisplayNameAnnotation], "opslog")
}
