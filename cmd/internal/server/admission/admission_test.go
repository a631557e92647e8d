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
	var mode record.Mode
	webhook := handler{func(context.Context, string) record.Mode { return mode }, attest.New(nil)}
	const paused, soak = `"opslog.io/paused": "true"`, `"opslog.io/soak": "1m"`
	const leader = `"opslog.io/require-approval": "before-leader"`
	for _, c := range []struct {
		mode                                   record.Mode
		opsType, phase, before, after, refusal string
	}{
		{record.ModeOperate, "Restart", "Pending", "", paused, ""},
		{record.ModeObserve, "Restart", "Pending", "", paused, "only observes"},
		{record.ModeObserve, "Restart", "Pending", "", soak, "only observes"},
		{record.ModeObserve, "Restart", "Pending", paused, paused, ""},
		{record.ModeObserve, "Restart", "Pending", paused, "", ""},
		{record.ModeOperate, "Restart", "Running", "", paused, "cannot be honoured"},
		{record.ModeOperate, "Switchover", "Running", "", paused, ""},
		{record.ModeOperate, "Restart", "Pending", "", soak, "cannot keep to the window or soak"},
		{record.ModeOperate, "Restart", "Pending", "", soak + `, "opslog.io/ignore-window": "INC-1"`, ""},
		{record.ModeOperate, "Unheard", "Pending", "", soak, "cannot keep to the window or soak"},
		{record.ModeOperate, "Start", "Pending", "", soak, ""},
		{record.ModeOperate, "Restart", "Pending", "", leader, "cannot stop before the leader"},
		{record.ModeOperate, "Stop", "Pending", "", leader, ""},
		{record.ModeOperate, "Stop", "Running", "", leader, "cannot be honoured"},
		{record.ModeStandalone, "Restart", "Running", "", paused, ""},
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
