package history

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/opslog/opslog/cmd/internal/cli/console"
	"github.com/opslog/opslog/cmd/internal/cli/source"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain"
)

func whyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "why [OP | cluster/NAME]",
		Short: "Say why an op has not finished, root cause first",
		Long: `Say why an op has not finished: the root cause, since when, the records that show it,
what is at risk and what would end it. With no OP, cover every unfinished op.

If no engine runs, why reads the cluster through the kubeconfig.

The exit status is 0 whenever there is an answer, also if an op needs a person.`,
		Example: `  opslog why
  opslog why meta-restart -n prod
  kubectl get cluster,cmp,its,ops,pods,pvc,events -o yaml | opslog why --from - --now now
  opslog why -A -o json | jq '.items[] | select(.needsPerson)'`,
	}
	flags, subjectOf := source.AddFlags(cmd), SubjectFlag(cmd)
	flags.OrCluster(cmd)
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
			empty = func(a explain.Answer) bool { return len(a.Items)+len(a.Clusters)+len(a.Failed) == 0 }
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
		story := func(op explain.Op) string {
			if src.Direct {
				return ""
			}
			return fmt.Sprintf("%s timeline -n %s %s%s", program(cmd), op.Namespace, op.Name, siteFlag(op.Site)+flags.Again())
		}
		newPrinter(cmd.OutOrStdout()).answer(answer, within(src.Namespace, subject), story)
		return nil
	}
	return cmd
}

func (p printer) answer(a explain.Answer, subject explain.Subject, story func(explain.Op) string) {
	switch {
	case len(a.Items)+len(a.Clusters) > 0:
	case slices.Contains(a.Unknown, record.KindOpsRequest):
		p.linef("The evidence holds no OpsRequest, so it does not show whether one waits.")
	case subject.Cluster != "":
		p.linef("Nothing waits: Cluster %s has no unfinished op.", subject.Cluster)
	default:
		p.linef("Nothing waits: no unfinished op in %s.", explain.Scope(subject.Namespace))
	}
	for i, item := range a.Items {
		if i > 0 {
			p.blank()
		}
		p.item(item, a.Now)
		if command := story(item.Op); command != "" {
			p.command("story", command)
		}
	}
	for i, cluster := range a.Clusters {
		if i+len(a.Items) > 0 {
			p.blank()
		}
		p.hang(bold, "", fmt.Sprintf("Cluster %s waits, with no op:", path.Join(cluster.Site, cluster.Namespace, cluster.Name)))
		for i, w := range cluster.Waits {
			p.wait(w, i, explain.Item{}, a.Now)
		}
	}
	for _, op := range a.Failed {
		p.blank()
		p.linef("The last op of Cluster %s did not succeed:", op.Cluster)
		p.item(explain.Item{Op: op}, a.Now)
	}
	notes := siteNotes(a.Sites, a.Now)
	if slices.ContainsFunc(a.Items, func(item explain.Item) bool { return item.Ending == nil }) {
		notes = append(notes, a.UnknownNote(), clockNote(a.Clock))
	}
	p.footnotes(notes...)
}

func (p printer) ending(e *explain.Ending) {
	p.field("ended", "%s (record %d)", stamp(e.Time), e.Seq)
	if cause := strings.Trim(e.Reason+": "+e.Message, ": "); cause != "" {
		p.field("status", "%s", cause)
	}
	p.fields("failed", "%s", e.Failures)
	if w := e.Waited; w != nil {
		p.field("last wait", "%s: %s for %s, since %s", w.Object, w.Reason, explain.Duration(e.Time.Sub(w.Since)), stamp(w.Since))
		p.field("  seen", "%s%s", w.Detail, evidence(w.Evidence))
	}
}

func (p printer) item(item explain.Item, now time.Time) {
	p.hang(bold, "", headline(item.Op, now))
	switch {
	case item.Ending != nil:
		p.ending(item.Ending)
	case item.NeedsPerson:
		p.hang(alarm, labelled("verdict"), item.Verdict)
	default:
		p.field("verdict", "%s", item.Verdict)
	}
	for i, w := range item.Waits {
		p.wait(w, i, item, now)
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
func (p printer) wait(w explain.Wait, i int, item explain.Item, now time.Time) {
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
	p.hang(stress, labelled(label), fmt.Sprintf("%s: %s for %s, since %s%s", w.Object, w.Reason, age, stamp(w.Since), whose))
	p.field("  seen", "%s%s", w.Detail, evidence(w.Evidence))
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
