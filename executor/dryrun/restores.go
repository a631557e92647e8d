package dryrun

import (
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/ops"
)

// outline takes the planner's word for the steps of an op that restores members, since the model has no backups.
func (p *Plan) outline(outlook ops.Outlook) {
	after := blockers(outlook.Blockers)
	for _, step := range outlook.Outline {
		p.Steps, after = append(p.Steps, Step{Verb: string(step.Verb), Object: step.Target.String(), Why: step.Why, After: after}), nil
		if step.Verb == record.VerbDelete && step.Target.Kind == record.KindClaim {
			p.DeletedClaims = append(p.DeletedClaims, step.Target.Name)
		}
	}
	p.warnf(WarnUnknown, "KubeBlocks' data protection controller restores the backup, so the plan says neither for how long nor who serves")
}
