package wait

import "github.com/opslog/opslog/events/record"

// What concerns the work that an op leaves to other controllers.
var (
	TaskNotPickedUp = define(record.ReasonControllerSilent, "TaskNotPickedUp",
		`no controller has picked it up`+warning,
		`continues once KubeBlocks' controller for it runs`, see+`{{.describe}}`)
	TaskRunning = define(record.ReasonInProgress, "TaskRunning",
		`its phase is {{.phase}}`+warning,
		`continues once it is {{.done}}`, see+`{{.describe}}`)
	Restoring = define(record.ReasonInProgress, "Restoring",
		`its phase is {{.phase}}`,
		`continues once it is Running`, see+`kubectl get restores.dataprotection.kubeblocks.io -n {{.namespace}}`)
	NotFollowed = define(record.ReasonNotFollowed, "NotFollowed",
		`opslog does not follow {{with .type}}the work of a {{.}} op{{else}}the restore of the new members from a backup{{end}}, `+
			`which may be under way; the evidence does not show a cause`,
		`continues once KubeBlocks has done it`, see+`{{.describe}}`)
)

// Where the next move is a controller's, and nothing shows why it has not come.
var (
	OpNotPickedUp = silence("OpNotPickedUp", `no ops controller has picked it up`)
	OpNotMovedOn  = silence("OpNotMovedOn", `its phase is {{.phase}} and its controller has not moved it on; `+
		`the evidence does not show why`)
	OpNotEnded     = silence("OpNotEnded", `its result is seen, and its controller has not ended it`)
	NoFirstEdit    = silence("NoFirstEdit", `its controller has not made its first edit`)
	EditNotSeen    = silence("EditNotSeen", `the op's edit of it has not been seen yet`)
	CancelNotBegun = silence("CancelNotBegun", `it was asked to cancel, and its controller has not begun to`)
	NotRolledBack  = silence("NotRolledBack", `it is being cancelled, and the Cluster's spec has not been set back yet`)
	StoppedByOp    = silence("StoppedByOp", `the op {{.op}} stops its pods, and its controller has not ended it`)
	OverriddenByOp = silence("OverriddenByOp", `the op {{.op}} overrides it, and its controller has not ended it`)
	NoWorkDone     = silence("NoWorkDone", `work is due on {{.first}}{{with .more}} and {{.}} more{{end}}, `+
		`and none is being done; `+noCause)
	ShardsMissing    = silence("ShardsMissing", `sharding {{.component}} has {{.has}} of {{.shards}} shards; `+noCause)
	StatusLags       = silence("StatusLags", `the pods are done, and its status does not say so yet`)
	ObjectUnreadable = silence("ObjectUnreadable", `opslog cannot read it ({{.error}}), so the evidence does not show the cause`)
	ClusterUnknown   = silence("ClusterUnknown", `Cluster {{.cluster}} is not among the evidence, so it does not show the cause`)
	PodsUnknown      = silence("PodsUnknown", `pods are not among the evidence, so it does not show the cause`+
		`{{with .awaited}}; the op's status awaits {{.}}{{end}}`)
)

const noCause = `the evidence does not show why`

func silence(name, seen string) Cause {
	return define(record.ReasonControllerSilent, name, seen,
		`continues once a controller acts{{if ne .controller "opslog"}}, so check that it runs and read its log{{end}}`,
		`{{if eq .controller "opslog"}}check that it runs, and read its log{{end}}`,
		see+`{{if ne .controller "opslog"}}kubectl get pods -A -l app.kubernetes.io/name=kubeblocks{{end}}`)
}
