package admission

import (
	"context"
	"fmt"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/opslog/opslog/events/attest"
	"github.com/opslog/opslog/events/record"
)

func TestControlsAreJudgedByTheCurrentMode(t *testing.T) {
	var mode record.Enforcer
	observe, standalone := record.Enforcer{Mode: record.ModeObserve}, record.Enforcer{Mode: record.ModeStandalone}
	operate, holding := record.Enforcer{Mode: record.ModeOperate}, record.Enforcer{Mode: record.ModeOperate, HoldsRolls: true}
	webhook := handler{func(context.Context, string) record.Enforcer { return mode }, attest.New(nil)}
	const paused, soak = `"opslog.io/paused": "true"`, `"opslog.io/soak": "1m"`
	const leader = `"opslog.io/require-approval": "before-leader"`
	for _, c := range []struct {
		mode                                   record.Enforcer
		opsType, phase, before, after, refusal string
	}{
		{operate, "Restart", "Pending", "", paused, ""},
		{observe, "Restart", "Pending", "", paused, "only observes"},
		{observe, "Restart", "Pending", "", soak, "only observes"},
		{observe, "Restart", "Pending", paused, paused, ""},
		{observe, "Restart", "Pending", paused, "", ""},
		{operate, "Restart", "Running", "", paused, "cannot be honoured"},
		{operate, "Switchover", "Running", "", paused, ""},
		{operate, "Restart", "Pending", "", soak, "cannot keep to the window or soak"},
		{operate, "Restart", "Pending", "", soak + `, "opslog.io/ignore-window": "INC-1"`, ""},
		{operate, "Unheard", "Pending", "", soak, "cannot keep to the window or soak"},
		{operate, "Start", "Pending", "", soak, ""},
		{operate, "Restart", "Pending", "", leader, "cannot stop before the leader"},
		{operate, "Stop", "Pending", "", leader, ""},
		{operate, "Stop", "Running", "", leader, "cannot be honoured"},
		{holding, "Restart", "Running", "", paused, ""},
		{holding, "Upgrade", "Running", "", leader, ""},
		{holding, "VerticalScaling", "Pending", "", soak, ""},
		{holding, "Stop", "Pending", "", soak, ""},
		{holding, "HorizontalScaling", "Running", "", paused, "cannot be honoured"},
		{holding, "Reconfiguring", "Pending", "", leader, ""},
		{holding, "Reconfiguring", "Running", "", leader, "cannot be honoured"},
		{holding, "Reconfiguring", "Pending", "", soak, "cannot keep to the window or soak"},
		{holding, "Unheard", "Pending", "", soak, "cannot keep to the window or soak"},
		{standalone, "Restart", "Running", "", paused, ""},
		{observe, "Restart", "Running", "", `"opslog.io/abort": "INC-1"`, "only observes"},
		{operate, "Unheard", "Cancelling", "", `"opslog.io/abort": "INC-1"`, ""},
		{observe, "Restart", "Pending", "", `"opslog.io/not-before": "2027-03-06 02:00 UTC"`, "only observes"},
		{operate, "Restart", "Pending", "", `"opslog.io/not-before": "2027-03-06 02:00 UTC"`, ""},
		{operate, "Restart", "Running", "", `"opslog.io/not-before": "2027-03-06 02:00 UTC"`, "can no longer be scheduled"},
	} {
		op := func(annotations string) []byte {
			return fmt.Appendf(nil, `{"kind": "OpsRequest", "metadata": {"annotations": {%s}}, "spec": {"type": %q}, "status": {"phase": %q}}`, annotations, c.opsType, c.phase)
		}
		var request admission.Request
		request.Operation, request.Kind.Kind, request.UserInfo.Username = admissionv1.Update, "OpsRequest", "alice"
		request.OldObject.Raw, request.Object.Raw, mode = op(c.before), op(c.after), c.mode
		if got := webhook.Handle(t.Context(), request); got.Allowed != (c.refusal == "") || len(got.Warnings) > 0 || !got.Allowed && !strings.Contains(got.Result.Message, c.refusal) {
			t.Errorf("%+v: %v %v", c, got.Result, got.Warnings)
		}
	}
}
