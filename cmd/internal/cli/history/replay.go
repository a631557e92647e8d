package history

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/opslog/opslog/cmd/internal/cli/console"
	"github.com/opslog/opslog/cmd/internal/cli/source"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/executor/replay"
)

func replayCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "replay [OP | cluster/NAME | rollout/NAME]",
		Short: "Recompute recorded decisions, or look at one moment",
		Long: `Run the planner again on the inputs of each recorded decision, and show the first that comes out
otherwise. With no OP, replay every decision in the namespace. For ops that KubeBlocks ran, also
show where its edit of the Cluster differs from the one that opslog would have made.

A replay changes nothing. The exit status is 1 if a decision diverged.`,
		Example: `  opslog replay -A
  opslog replay meta-restart --at 812
  opslog replay meta-restart --what-if patch.yaml
  opslog replay --from watch.json`,
	}
	flags, subjectOf := source.AddFlags(cmd), SubjectFlag(cmd)
	at := cmd.Flags().String("at", "", "show the Cluster as the engine saw it at this record or time, and the plan")
	whatIf := cmd.Flags().String("what-if", "",
		"merge the partial objects in this file (- for stdin) onto that view, and show what would be decided")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		subject, err := subjectOf(args)
		if err != nil {
			return err
		}
		if *whatIf == "-" && flags.From == "-" {
			return errors.New("only one of --from and --what-if can read standard input")
		}
		src, err := flags.Open(cmd)
		if err != nil {
			return err
		}
		if *at != "" || *whatIf != "" {
			return showMoment(cmd, src, subject, *at, *whatIf, flags.Output == "json")
		}
		var empty func(explain.Report) bool
		if subject == (explain.Subject{}) {
			empty = func(r explain.Report) bool { return r.Decisions == 0 }
		}
		report, err := source.Ask(src, empty, func(namespace string) (explain.Report, error) {
			return src.Replay(cmd.Context(), within(namespace, subject))
		})
		if err != nil {
			return err
		}
		if flags.Output == "json" {
			err = console.PrintJSON(cmd.OutOrStdout(), report)
		} else {
			newPrinter(cmd.OutOrStdout()).report(report, src, program(cmd), flags.Again())
		}
		return cmp.Or(err, diverged(report.First))
	}
	return cmd
}

func diverged(first *replay.Verdict) error {
	if first == nil || !first.Diverged() {
		return nil
	}
	return console.Failed(fmt.Errorf("the replay diverged at record %d", first.Seq))
}

func (p printer) report(r explain.Report, src *source.Source, program, again string) {
	defer p.footnotes(src.Caveat)
	if r.Diverged == 0 && src.Played {
		p.linef("Replayed the %s that opslog makes when it observes this file: none diverged.", explain.Count(r.Decisions, "decision"))
	} else if r.Diverged == 0 {
		p.linef("Replayed %s: none diverged.", explain.Count(r.Decisions, "decision"))
	} else {
		p.linef("Replayed %s: %d diverged.", explain.Count(r.Decisions, "decision"), r.Diverged)
		p.verdict("The first", r.First, again)
	}
	if r.OtherPlanner > 0 {
		p.linef("Another planner version made %d of them. This one, version %d, would make %d of those otherwise, "+
			"which is not a fault of the log.", r.OtherPlanner, r.Planner, r.OtherPlannerDiffer)
	}
	if v := r.FirstOtherPlanner; v != nil {
		p.verdict(fmt.Sprintf("The first, by version %d,", v.Planner), v, again)
	}
	if r.Compared > 0 {
		p.blank()
		p.linef("Compared %s by KubeBlocks with what opslog would have made: %d differed.",
			explain.Count(r.Compared, "Cluster edit"), len(r.Differences))
	}
	if len(r.Agreements) <= listedAgreements {
		for _, d := range r.Agreements {
			p.edit(d)
			p.field("same", "KubeBlocks left the spec as opslog would have")
		}
	}
	for _, d := range r.Differences {
		p.edit(d)
		for _, f := range d.Fields {
			field := f.Field
			if f.Component != "" {
				field += " of " + f.Component
			}
			p.hang(alarm, labelled("DIFFERS"), fmt.Sprintf("KubeBlocks left %s at %s; opslog would have set %s",
				field, cmp.Or(f.Recorded, "(none)"), cmp.Or(f.Opslog, "(none)")))
		}
		p.command("view", fmt.Sprintf("%s replay -n %s --at %d%s", program, d.Cluster.Namespace, d.Seq, siteFlag(d.Site)+again))
	}
}

// listedAgreements is the most that are listed. More would bury the differences.
const listedAgreements = 10

func (p printer) edit(d replay.Difference) {
	p.blank()
	p.linef("%s/%s: %s edited Cluster %s (generation %d, record %d, %s)",
		d.Cluster.Namespace, d.Op, d.Type, d.Cluster.Name, d.Generation, d.Seq, explain.Stamp(d.Time))
	p.fields("opslog", "would set %s", d.Edit)
}

func (p printer) verdict(lead string, v *replay.Verdict, again string) {
	p.blank()
	p.linef("%s is record %d, about Cluster %s, at %s:", lead, v.Seq, v.Cluster, explain.Stamp(v.Time))
	p.block("  ", v.Diff)
	p.linef("To see its inputs: opslog replay -n %s --at %d%s", v.Cluster.Namespace, v.Seq, siteFlag(v.Site)+again)
}

// readWhatIf reads and checks the file here, so that the message can name it.
func readWhatIf(cmd *cobra.Command, path string) ([]byte, error) {
	text, err := source.ReadInput(cmd, path, replay.MaxPatchBytes)
	if err != nil {
		return nil, fmt.Errorf("--what-if: %w", err)
	}
	if _, err := replay.ParsePatches(text); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return text, nil
}
