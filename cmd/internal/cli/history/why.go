package history

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/cmd/internal/cli/console"
	"github.com/opslog/opslog/cmd/internal/cli/source"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/executor/plan/diagnose"
)

func whyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "why [OP | cluster/NAME | rollout/NAME]",
		Short: "Say why an op or a Cluster is stuck, root cause first",
		Long: `Say why an op has not finished, or why a Cluster is not as its spec asks: the root cause, since when,
the records that show it, what is at risk and what would end it. With no argument, cover every
unfinished op and every such Cluster. A cause that several have is told once.

Beneath a wait come the last lines of the container that failed, or of KubeBlocks' manager, if you may read them.

If no engine runs, why reads the cluster through the kubeconfig.

The exit status is 0 whenever there is an answer, also if something needs a person.`,
		Example: `  opslog why
  opslog why meta-restart -n prod
  opslog why cluster/meta -n prod
  opslog dump cluster/meta -n prod --to dump.json && opslog why --from dump.json
  opslog why -A -o json | jq '.items[] | select(.needsPerson)'`,
	}
	flags, subjectOf := source.AddFlags(cmd), SubjectFlag(cmd)
	flags.OrCluster(cmd)
	finder := logFinder{flags: flags}
	finder.manager.AddFlag(cmd.Flags())
	cmd.Flag("manager-namespace").Usage += ", if no engine runs"
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		subject, err := subjectOf(args)
		if err != nil {
			return err
		}
		src, err := flags.Open(cmd)
		if err != nil {
			return err
		}
		var empty func(explain.Answer) bool
		if subject == (explain.Subject{}) {
			empty = func(a explain.Answer) bool { return len(a.Items)+len(a.Failed) == 0 }
		}
		answer, err := source.Ask(src, empty, func(namespace string) (explain.Answer, error) {
			return src.Why(cmd.Context(), within(namespace, subject))
		})
		if err != nil {
			return err
		}
		if flags.Output == "json" {
			return console.PrintJSON(cmd.OutOrStdout(), answer)
		}
		story := func(item explain.Item) string {
			if src.Direct {
				return ""
			}
			name := item.Name
			switch item.Kind {
			case record.KindCluster:
				name = "cluster/" + name
			case explain.KindOpsRollout:
				name = "rollout/" + name
			}
			return fmt.Sprintf("%s timeline -n %s %s%s", program(cmd), item.Namespace, name, siteFlag(item.Site)+flags.Again())
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), logsTimeout)
		defer cancel()
		finder.src = src
		p := newPrinter(cmd.OutOrStdout())
		logs := func(item explain.Item) explain.Logs { return finder.find(ctx, item, answer.Now) }
		p.answer(answer, within(src.Namespace, subject), story, logs)
		p.footnotes(finder.notes...)
		return nil
	}
	return cmd
}

func (p printer) answer(a explain.Answer, subject explain.Subject, story func(explain.Item) string, logs func(explain.Item) explain.Logs) {
	switch {
	case len(a.Items) > 0:
	case slices.Contains(a.Unknown, record.KindOpsRequest) && slices.Contains(a.Unknown, record.KindCluster):
		p.linef("The evidence holds no Cluster and no OpsRequest, so it does not show whether one waits. opslog dump collects them.")
	case slices.Contains(a.Unknown, record.KindOpsRequest):
		p.linef("No Cluster waits. The evidence holds no OpsRequest, so it does not show whether one waits.")
	case subject.Cluster != "":
		p.linef("Nothing waits: Cluster %s has no unfinished op, and is not seen to differ from its spec.", subject.Cluster)
	default:
		p.linef("Nothing waits: no unfinished op in %s, and no Cluster is seen to differ from its spec.", explain.Scope(subject.Namespace))
	}
	for i, items := range byCause(a.Items) {
		if i > 0 {
			p.blank()
		}
		p.item(items[0], logs(items[0]), a.Now)
		if command := story(items[0]); command != "" {
			p.command("story", command)
		}
		var others []string
		for _, item := range items[1:] {
			others = append(others, itemHeadline(item, a.Now)+outages(item))
		}
		p.fields("same for", "%s", others)
	}
	// Beside an item, an old failure would only distract.
	if len(a.Items) == 0 {
		for _, op := range a.Failed {
			p.blank()
			p.linef("The last op of Cluster %s did not succeed:", op.Cluster)
			p.item(explain.Item{Op: op}, explain.Logs{}, a.Now)
		}
	}
	notes := siteNotes(a.Sites, a.Now)
	if slices.ContainsFunc(a.Items, func(item explain.Item) bool { return item.Ending == nil || len(item.Waits) > 0 }) {
		notes = append(notes, a.UnknownNote(), clockNote(a.Clock))
	} else if len(a.Items) == 0 && slices.Contains(a.Unknown, record.KindPod) {
		notes = append(notes, a.UnknownNote())
	}
	p.footnotes(notes...)
}

// byCause puts the items that have one root cause together.
// The one that is nearest to it comes first, unless another needs a person sooner.
func byCause(items []explain.Item) (groups [][]explain.Item) {
	place := map[string]int{}
	for _, item := range items {
		i, met := place[item.Cause]
		switch {
		case !met || item.Cause == "":
			place[item.Cause], groups = len(groups), append(groups, []explain.Item{item})
		case queued(groups[i][0]) && !queued(item) && item.NeedsPerson == groups[i][0].NeedsPerson:
			groups[i] = slices.Insert(groups[i], 0, item)
		default:
			groups[i] = append(groups[i], item)
		}
	}
	return groups
}

func queued(item explain.Item) bool {
	return slices.ContainsFunc(item.Waits, func(w explain.Wait) bool { return w.Reason == record.ReasonQueued })
}

// outages is what must not be left out where an item gets only one line.
func outages(item explain.Item) (text string) {
	for _, w := range item.Waits {
		if diagnose.Outage(w.Reason) {
			text += "; " + w.Detail
		}
	}
	if queued(item) {
		text += "; queued"
	}
	return text
}

func itemHeadline(item explain.Item, now time.Time) string {
	text := explain.Join(", ", fmt.Sprintf("%s/%s: %s", item.Namespace, item.Name, item.Kind), string(item.Phase))
	switch {
	case item.Kind == explain.KindOpsRollout && item.Progress != "-/-":
		text += " " + item.Progress
	case item.Kind != explain.KindOpsRollout && item.Kind != record.KindCluster:
		return headline(item.Op, now)
	}
	if item.Deleting && string(item.Phase) != string(appsv1.ClusterDeleting) {
		text += ", being deleted"
	}
	if item.Site != "" {
		text = "[" + item.Site + "] " + text
	}
	return text
}

func (p printer) ending(e *explain.Ending) {
	p.field("ended", "%s (record %d)", explain.Stamp(e.Time), e.Seq)
	if cause := strings.Trim(e.Reason+": "+e.Message, ": "); cause != "" {
		p.field("status", "%s", cause)
	}
	p.fields("failed", "%s", e.Failures)
	if w := e.Waited; w != nil {
		p.field("last wait", "%s: %s for %s, since %s", w.Object, w.Reason, explain.Duration(e.Time.Sub(w.Since)), explain.Stamp(w.Since))
		p.field("  seen", "%s%s", w.Detail, evidence(w.Evidence))
	}
}

func (p printer) item(item explain.Item, logs explain.Logs, now time.Time) {
	p.hang(bold, "", itemHeadline(item, now))
	if item.Ending != nil {
		p.ending(item.Ending)
	}
	switch {
	case item.NeedsPerson:
		p.hang(alarm, labelled("verdict"), item.Verdict)
	case item.Ending == nil || len(item.Waits) > 0:
		p.field("verdict", "%s", item.Verdict)
	}
	if item.Trigger != nil {
		p.field("change", "%s (record %d)", item.Trigger.Text, item.Trigger.Seq)
	}
	for i, w := range item.Waits {
		p.wait(w, i, item, logs.Take(w), now)
	}
	for _, step := range item.Steps {
		p.field("under way", "%s (for %s, record %d)", step.Text, explain.Duration(now.Sub(step.Since)), step.Decision)
	}
	var risks []string
	for _, m := range item.Risk.Components {
		risks = append(risks, m.Text)
	}
	for _, c := range item.Risk.DeletedClaims {
		risks = append(risks, fmt.Sprintf("%s (record %d)", c.Text, c.Seq))
	}
	p.fields("risk", "%s", risks)
}

// wait prints the root cause in full, and what follows from it in short.
func (p printer) wait(w explain.Wait, i int, item explain.Item, tails []explain.Tail, now time.Time) {
	age := explain.Duration(now.Sub(w.Since))
	if i > 0 && w.Reason == "Queued" && w.Op != "" {
		p.field("so", "%s is queued behind %s, for %s", w.Op, w.Object, age)
		return
	}
	label, whose, stress := "cause", "", warn
	if i > 0 {
		label, stress = "also", plain
	}
	if w.Op != "" && w.Op != item.Name {
		whose = ", holding up " + w.Op
	}
	p.hang(stress, labelled(label), fmt.Sprintf("%s: %s for %s, since %s%s", w.Object, w.Reason, age, explain.Stamp(w.Since), whose))
	p.field("  seen", "%s%s", w.Detail, evidence(w.Evidence))
	for _, tail := range tails {
		p.tail(tail)
	}
	if i > 0 && !w.NeedsPerson {
		return
	}
	if len(w.Advice) == 0 {
		p.command("  next", w.Next)
	}
	// A command ends its line, so that it can be copied.
	label = "  next"
	for _, line := range w.Advice {
		if line.Command {
			label = "  run"
		}
		p.command(label, line.Text)
		label = ""
	}
}

func evidence(seqs []uint64) string {
	list := strings.ReplaceAll(strings.Trim(fmt.Sprint(seqs), "[]"), " ", ", ")
	switch len(seqs) {
	case 0:
		return ""
	case 1:
		return " (record " + list + ")"
	}
	return " (records " + list + ")"
}
