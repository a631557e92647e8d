package audit

import (
	"strconv"
	"strings"

	"github.com/opslog/opslog/apis"
	opslogv1 "github.com/opslog/opslog/apis/opslog/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/executor/plan/opsrollout"
	"github.com/opslog/opslog/store"
	"github.com/opslog/opslog/store/fields"
)

func (t trail) addOpsRollout(item *Item, row store.AuditRow) {
	o := t.tx.ObjectAt(row.Seq)
	item.UndoOf, item.Request = o.Annotations[apis.AnnotationUndoOf], map[string]string{}
	for _, c := range fields.SpecChanges(nil, o) {
		// Each request shows in the entry of its op.
		if !strings.HasPrefix(c.Field, "requests") {
			item.Request[c.Field] = explain.Shown(c.Field, c.To, "").From
		}
	}
	if rollout := record.As[opslogv1.OpsRollout](o); rollout != nil && len(rollout.Spec.Requests) > 0 {
		item.Request["requests"] = strconv.Itoa(len(rollout.Spec.Requests))
	}
	for r := range t.tx.Records(row.Commands) {
		item.Commands = append(item.Commands, t.command(r))
	}
	latest, _ := t.tx.Object(o.Ref)
	item.Deleted = latest.Gone || latest.UID != o.UID
	decision, err := t.tx.Record(row.Decision)
	if err != nil {
		return
	}
	switch memory := decision.Decision.Memory; {
	case memory.OpsRollout.Phase.Final():
		item.Ended = memory.OpsRollout.Since
		item.Cause = explain.Readable(explain.Join(" ", memory.OpsRollout.Ending, opsrollout.InForce(memory.OpsRollout)))
	case len(memory.Waits) > 0:
		item.Cause = waitText(memory.Waits[0])
	}
}
