package wait

import "github.com/opslog/opslog/events/record"

// The lifecycle actions that opslog calls itself.
var (
	ActionNotYet = define(record.ReasonActionDue, "ActionNotYet",
		`the {{.action}} action has preCondition: {{.condition}}, and {{.error}}`,
		`continues once the pods are as the preCondition asks`)
	ActionUnderWay = define(record.ReasonInProgress, "ActionUnderWay",
		`the {{.action}} action for {{.subject}} is running`,
		`continues once it ends; if it hangs, the pod's deletion ends it`, see+podLogs)
	PreTerminateHeld = define(record.ReasonActionFailed, "PreTerminateHeld",
		`{{.component}} is to be deleted, and the {{.action}} action, which comes first, has not succeeded: {{.error}}`,
		`is tried again whenever a pod can run it`,
		`it can be deleted without that action, which then leaves undone whatever it moves or cleans up`,
		see+`kubectl annotate cluster -n {{.namespace}} {{.cluster}} --overwrite apps.kubeblocks.io/skip-pre-terminate={{.component}}`)
)
