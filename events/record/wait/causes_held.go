package wait

import "github.com/opslog/opslog/events/record"

// What is particular to a roll that opslog holds beside KubeBlocks.
var (
	// RollHeld is what anyone but the engine that holds it can say.
	RollHeld = define(record.ReasonControllerSilent, "RollHeld",
		`opslog has set instanceUpdateStrategy to OnDelete on component {{.component}}, in order to replace its pods itself`,
		`continues under an engine in operate mode`,
		`if none is to run again, hand the roll to KubeBlocks with opslog uninstall --mode operate --namespaces {{.namespace}}`)
	HeldSwitchoverFails = define(record.ReasonActionFailed, "HeldSwitchoverFails",
		`the leader is replaced only after a switchover, and that failed: {{.error}}`,
		`is tried again until it succeeds; the engine must be able to reach the pod's sidecar, by default on port 3501`,
		`or leave this Cluster's rolls to KubeBlocks, which ignores such a failure: `+
			`kubectl annotate cluster -n {{.namespace}} {{.cluster}} opslog.io/hold-rolls=false`,
		see+podLogs)
)
