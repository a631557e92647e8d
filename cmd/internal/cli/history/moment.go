package history

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/opslog/opslog/cmd/internal/cli/console"
	"github.com/opslog/opslog/cmd/internal/cli/source"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain"
)

func showMoment(cmd *cobra.Command, src *source.Source, subject explain.Subject, at, whatIf string, asJSON bool) (err error) {
	var point explain.Point
	if at != "" {
		if point, err = explain.ParsePoint(at); err != nil {
			return fmt.Errorf("--at: %w", err)
		}
	}
	var patches []byte
	if whatIf != "" {
		if patches, err = readWhatIf(cmd, whatIf); err != nil {
			return err
		}
	}
	m, err := source.Ask(src, nil, func(namespace string) (explain.Moment, error) {
		return src.Moment(cmd.Context(), within(namespace, subject), point, patches)
	})
	if err != nil {
		return err
	}
	if asJSON {
		err = console.PrintJSON(cmd.OutOrStdout(), m)
	} else {
		newPrinter(cmd.OutOrStdout()).moment(m)
	}
	return cmp.Or(err, diverged(m.Verdict))
}

func (p printer) moment(m explain.Moment) {
	p.linef("Cluster %s at record %d (%s), %s", m.Cluster, m.Seq, m.Type, explain.Stamp(m.Time))
	p.blank()
	p.objects(m.Objects)
	if len(m.Steps) > 0 {
		p.blank()
		p.linef("Under way; the engine awaits the outcomes before it plans again")
		for _, step := range m.Steps {
			p.linef("  %s", step.Text)
		}
	}
	p.plan("The plan from this view", m.Plan)
	switch v := m.Verdict; {
	case v == nil:
	case v.Diff == "":
		p.linef("The recorded decision agrees.")
	case v.OtherPlanner:
		p.linef("The recorded decision differs; planner version %d made it:", v.Planner)
		p.block("  ", v.Diff)
	default:
		p.linef("The recorded decision DIVERGES:")
		p.block("  ", v.Diff)
	}
	if m.WhatIf == nil {
		return
	}
	p.blank()
	p.linef("What if")
	for _, patched := range m.WhatIf.Patched {
		if len(patched.Changes) == 0 {
			p.linef("  %s: the patch changes nothing", patched.Object)
		}
		for _, change := range patched.Changes {
			p.linef("  %s %s", patched.Object, change)
		}
	}
	if m.WhatIf.Diff == "" {
		p.blank()
		p.linef("The plan would be the same.")
		return
	}
	p.plan("The plan would be", m.WhatIf.Plan)
}

func (p printer) objects(objects []explain.Seen) {
	// A role report shows as the pod's role. Events go by what they are about, which the summary names.
	isRoleReport := func(s explain.Seen) bool { return s.Object.Event != nil && s.Object.Event.Role != nil }
	objects = slices.DeleteFunc(slices.Clone(objects), isRoleReport)
	name := func(o *record.Object) string {
		if o.Event != nil {
			return "Event"
		}
		return shortName(o.String())
	}
	width := 0
	for _, s := range objects {
		width = max(width, len(name(s.Object)))
	}
	for _, s := range objects {
		p.hang(plain, fmt.Sprintf("%7s  %-*s  ", fmt.Sprintf("#%d", s.Seq), width, name(s.Object)), s.Summary)
	}
}

func (p printer) plan(title string, plan explain.Plan) {
	p.blank()
	p.linef("%s", title)
	if len(plan.Steps) == 0 {
		p.linef("  no step")
	}
	for _, step := range plan.Steps {
		p.linef("  > %s", explain.StepText(step))
	}
	told := map[string]bool{}
	waits := func(lead string, waits []record.Wait) {
		for _, w := range waits {
			if text := fmt.Sprintf("%s: %s: %s", w.Object, w.Reason, w.Detail); !told[text] {
				p.hang(plain, lead, text)
				told[text] = true
			}
		}
	}
	for _, op := range plan.Ops {
		text := fmt.Sprintf("%s %s", cmp.Or(op.Status.Phase, "Pending"), strings.TrimPrefix(op.Status.Progress, "-/-"))
		if last := len(op.Status.Conditions) - 1; last >= 0 && op.Status.Phase.Final() && op.Status.Phase != "Succeed" {
			text = strings.TrimSpace(text) + ": " + op.Status.Conditions[last].Message
		}
		p.linef("  op %s is %s", op.Name, text)
		waits("    waits for ", op.Waits)
	}
	waits("  the Cluster waits for ", plan.Waits)
}
