package wait

import "github.com/opslog/opslog/events/record"

// What concerns the work that an op leaves to other controllers.
var (
	TaskNotPickedUp = define(record.ReasonControllerSilent, "TaskNotPickedUp",
		`no controller has picked it up`+warning,
		`continues once KubeBlocks' controller for it runs`, see+`{{.describe}}`)
	TaskRunning = define(record.ReasonInProgress, "TaskRunning",
		`its phase is {{.phase}}{{with .pod}}, and pod {{.}} is at work{{end}}`+warning,
		`continues once it is {{.done}}`, see+`{{.describe}}`)
	TaskError = define(record.ReasonTaskFailing, "TaskError",
		`{{with .phase}}its phase is {{.}}, and {{end}}its controller reports: {{or .error .warning}}`,
		`continues once that error ends`, correctParameter, see+`{{.describe}}`)
	TaskFailed = define(record.ReasonTaskFailing, "TaskFailed",
		`its phase is {{.phase}}: {{or .error "its controller gives no cause"}}`,
		`{{if eq .kind "parameter"}}the change is not applied{{else}}it is not tried again, so remove the cause and ask anew{{end}}`,
		correctParameter,
		`{{if .own}}to dismiss it, run kubectl delete parameter -n {{.namespace}} {{.name}}{{end}}`,
		see+`{{.describe}}`)
	JobRefused = define(record.ReasonTaskFailing, "JobRefused",
		`it works for {{.worksFor}}, and cannot create its pod: {{.warning}}`,
		`continues once the pod is admitted; the Job keeps trying`, see+`{{.describe}}`)
	WorkerFails = define(record.ReasonTaskFailing, "WorkerFails",
		`it works for {{.worksFor}}, and {{with .container}}container {{.}} exited with code {{$.code}}: {{$.exit}}`+
			`{{else}}has failed{{with .notice}}: {{.}}{{end}}{{end}}{{with .attempts}} ({{.}} attempts have failed){{end}}`+warning,
		`continues if another attempt succeeds, and fails once none is left`, afterEviction,
		see+`{{if .container}}kubectl logs -n {{.namespace}} {{.name}} -c {{.container}}{{else}}{{.describe}}{{end}}`)
	Restoring = define(record.ReasonInProgress, "Restoring",
		`its phase is {{.phase}}`,
		`continues once it is Running`, see+`kubectl get restores.dataprotection.kubeblocks.io -n {{.namespace}}`)
	NotFollowed = define(record.ReasonNotFollowed, "NotFollowed",
		`opslog does not follow {{with .type}}the work of a {{.}} op{{else}}the restore of the new members from a backup{{end}}, `+
			`which may be under way; the evidence does not show a cause`,
		`continues once KubeBlocks has done it`,
		`{{with .lacks}}{{.}} are not among the evidence; to add them, run {{end}}{{if .lacks}}`+dump+`{{end}}`,
		see+`{{.describe}}`)
	DependencyAbsent = define(record.ReasonQueued, "DependencyAbsent",
		`this op depends on its success, and it does not exist yet`,
		`starts after it if it is created within {{.time}}, and fails otherwise`)
	PodHasNoAddress = define(record.ReasonAddressPending, "PodHasNoAddress",
		`the pod is Ready but has no IP address, so the {{.action}} action cannot be called`,
		`continues once its node reports one, so check the kubelet and the network plugin there`, see+`{{.describe}}`)
	NoPodHasRole = define(record.ReasonNoRole, "NoPodHasRole",
		`the {{.action}} action cannot run: {{.error}}`,
		`continues once a pod reports that role`)
)

const (
	correctParameter = `{{if eq .kind "parameter"}}correct a wrong key or value with kubectl edit parameter -n {{.namespace}} {{.name}}{{end}}`
	dump             = `opslog dump cluster/{{.cluster}} -n {{.namespace}} --to dump.json`
	awaited          = `{{with .awaited}}; the op's status awaits {{.}}{{end}}`
)

// Where the objects that would show the cause are lacking.
var (
	ObjectUnreadable = define(record.ReasonNoEvidence, "ObjectUnreadable",
		`opslog cannot read it ({{.error}}), so the evidence does not show the cause`,
		`if the file was edited, use a fresh dump; otherwise attach one to a bug report for opslog`, see+dump)
	ClusterUnknown = define(record.ReasonNoEvidence, "ClusterUnknown",
		`Cluster {{.cluster}} is not among the evidence, so it does not show the cause`+awaited,
		`if that Cluster exists, ask again with a full dump`, see+dump)
	PodsUnknown = define(record.ReasonNoEvidence, "PodsUnknown",
		`pods are not among the evidence, so it does not show the cause`+awaited,
		`ask again with a full dump`, see+dump)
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
	ShardsMissing = silence("ShardsMissing", `sharding {{.component}} has {{.has}} of {{.shards}} shards; `+noCause)
	StatusLags    = silence("StatusLags", `the pods are done, and its status does not say so yet`)
)

const noCause = `the evidence does not show why`

func silence(name, seen string) Cause {
	return define(record.ReasonControllerSilent, name, seen,
		`continues once a controller acts{{if ne .controller "opslog"}}, so check that it runs and read its log{{end}}`,
		`{{if eq .controller "opslog"}}check that it runs, and read its log{{end}}`,
		see+`{{if ne .controller "opslog"}}kubectl get pods -A -l app.kubernetes.io/name=kubeblocks{{end}}`)
}

// What concerns the actions of a Custom op.
var (
	ActionRunning = define(record.ReasonInProgress, "ActionRunning",
		`it runs action {{.action}} of component {{.component}}{{with .pod}}, and pod {{.}} is at work{{end}}`,
		`continues once it has ended`,
		see+`{{if .pod}}kubectl logs -n {{.namespace}} {{.pod}}{{else}}{{.describe}}{{end}}`)
	JobHasNoPod = define(record.ReasonControllerSilent, "JobHasNoPod",
		`it is to run action {{.action}} of component {{.component}}, and has no pod at work`,
		`continues once Kubernetes' Job controller makes one, or ends the Job`, see+`{{.describe}}`)
	PreconditionUnmet = define(record.ReasonQueued, "PreconditionUnmet",
		`a precondition of {{.definition}} does not hold for component {{.component}}: {{.message}}`,
		`continues once it holds, or fails after {{.seconds}} s (preConditionDeadlineSeconds)`)
	NoPodToActOn = define(record.ReasonPodMissing, "NoPodToActOn",
		`action {{.action}} needs a pod of component {{.component}}{{with .role}} with the role {{.}}{{end}}, and there is none`,
		`continues once there is one, or fails after {{.time}}`)
	PatchNotEffective = define(record.ReasonInProgress, "PatchNotEffective",
		`action {{.action}} has patched it{{with .message}}, and {{.}}{{end}}`,
		`continues once its completionProbe succeeds, or fails after {{.seconds}} s`)
	CustomOpOutdated = define(record.ReasonSpecMismatch, "CustomOpOutdated",
		`a task of it is at work, and it cannot go on after that: {{.error}}`,
		`continues once that is put back, and otherwise fails when the task ends`)
	ProgressNotShown = define(record.ReasonControllerSilent, "ProgressNotShown",
		`its status does not show its latest task yet, which it must before the op goes on`,
		`continues once opslog has written the status`, `if this lasts, the engine's log says why it cannot`)
)
