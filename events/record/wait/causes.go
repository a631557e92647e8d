package wait

import "github.com/opslog/opslog/events/record"

// Each cause has the name that records store, a template for what was seen, and one for each line of advice.
// Reword a template freely. Never rename a cause or one of its facts: old records hold them.
//
// A template reads the wait's facts, and also kind, name and describe, which come from its object.

// Parts that several templates share.
const (
	warning = `{{with .warning}}; {{.}}{{end}}`
	giveUp  = `{{if eq .giveUp "cancel"}}or give up with opslog cluster cancel-ops -n {{.namespace}} {{.op}}` +
		`{{else if eq .giveUp "delete"}}or give up with kubectl delete opsrequest -n {{.namespace}} {{.op}}{{end}}`
	editCluster = `kubectl edit cluster -n {{.namespace}} {{.name}}`
	deletePod   = `kubectl delete pod -n {{.namespace}} {{.name}}`
	podLogs     = `kubectl logs -n {{.namespace}} {{.name}} --all-containers`
)

// What waits for its turn.
var (
	OpAhead = define(record.ReasonQueued, "OpAhead",
		`it is ahead in the Cluster's queue`, afterThat)
	EditAhead = define(record.ReasonQueued, "EditAhead",
		`it is being edited for another op`, afterThat)
	Dependency = define(record.ReasonQueued, "Dependency",
		`this op depends on its success`, afterThat)
	ClusterPhase = define(record.ReasonQueued, "ClusterPhase",
		`the phase of Cluster {{.name}} is "{{.phase}}", and a {{.type}} op needs one of {{.allowed}}`,
		`starts once the phase allows it, or fails after {{.seconds}} s{{with .setting}} ({{.}}){{end}}`)
	TopologyOrder = define(record.ReasonQueued, "TopologyOrder",
		`the topology puts it before {{.component}}`, afterComponent)
	SerialShards = define(record.ReasonQueued, "SerialShards",
		`the ShardingDefinition updates one shard at a time`, afterComponent)
	RolloutQueued = define(record.ReasonRolloutQueued, "RolloutQueued",
		`it has changed, and the Cluster keeps the version that it ran with until its turn`,
		`a few Clusters take the change at a time`, `to take it now, `+outOfTurn)
	RolloutStopped = define(record.ReasonRolloutStopped, "RolloutStopped",
		`it has changed, and {{with .failed}}Cluster {{.}}{{else}}a Cluster in another namespace{{end}} failed after taking the change, `+
			`so this one keeps the version that it ran with`,
		`continues once that Cluster is well, or the definition is corrected or put back`,
		see+`{{if not .failed}}kubectl get clusters -A{{end}}`,
		`{{if .failed}}to go on without that Cluster{{else}}to take it here all the same{{end}}, `+outOfTurn)
)

const (
	afterThat      = `starts once that has finished`
	afterComponent = `continues once that component is done`
	outOfTurn      = `kubectl annotate --overwrite cluster -n {{.namespace}} {{.cluster}} {{.annotation}}`
)

// What keeps a pod from serving.
var (
	NotScheduled = define(record.ReasonNotReady, "NotScheduled",
		`the pod is not scheduled yet`,
		`continues once the scheduler places it`, see+`{{.describe}}`)
	Unschedulable = define(record.ReasonUnschedulable, "Unschedulable",
		`the pod fits no node: {{.notice}}`,
		`continues once a node fits it: add capacity, or cancel the op`, see+`{{.describe}}`)
	ImagePull = define(record.ReasonImagePull, "ImagePull",
		`container {{.container}} cannot pull {{.image}}: {{.notice}}`,
		`continues once the image pulls`, see+`{{.describe}}`)
	CannotStart = define(record.ReasonCrashLoop, "CannotStart",
		`container {{.container}} cannot start: {{.notice}}`,
		`continues once it starts`, see+`{{.describe}}`)
	Crashes = define(record.ReasonCrashLoop, "Crashes",
		`container {{.container}} does not stay up{{with .notice}}: {{.}}{{end}}{{if .code}}; it exited with code {{.code}}: `+
			`{{.exit}}{{end}}`,
		`continues once it stays up`, see+`kubectl logs -n {{.namespace}} {{.name}} -c {{.container}} --previous`)
	Flaps = define(record.ReasonCrashLoop, "Flaps",
		`container {{.container}} keeps restarting; it last exited with code {{.code}}: {{.exit}}`,
		`continues once it stays up`, see+`kubectl logs -n {{.namespace}} {{.name}} -c {{.container}} --previous`)
	PodEnded = define(record.ReasonCrashLoop, "PodEnded",
		`the pod is in phase {{.phase}}`+warning,
		`continues once it is replaced`, see+`{{.describe}}`)
	RepairBackOff = define(record.ReasonCrashLoop, "RepairBackOff",
		`the pod is in phase {{.phase}}, and has ended {{.count}} times in a row`,
		`it is replaced at {{.at}}, after a back-off of {{.backOff}}`, see+`{{.describe}}`)
	NotReady = define(record.ReasonNotReady, "NotReady",
		notReady,
		`continues once it is Ready`, see+`{{.describe}}`)
	MountFails = define(record.ReasonVolumePending, "MountFails",
		notReady,
		`continues once it is Ready`, see+`{{.describe}}`)
	MinReadySeconds = define(record.ReasonNotReady, "MinReadySeconds",
		`the pod is Ready, but not yet for {{if eq .after "lessMemory"}}the {{.time}} that the first member with less memory is given`+
			`{{else if eq .after "failure"}}the {{.time}} that it is given since the pod before it failed`+
			`{{else}}minReadySeconds{{with .time}} ({{.}}){{end}}{{end}}`,
		`continues once it has stayed Ready`)
	PodResize = define(record.ReasonResizePending, "PodResize",
		`the node has not applied the resize: {{.notice}}`,
		`continues once the container has the new resources`, see+`{{.describe}}`)
	ResizeInfeasible = define(record.ReasonUnschedulable, "ResizeInfeasible",
		`the pod's node can never give it the new resources: {{.notice}}`,
		`ask for less, or have it scheduled anew `+whenDispensable+deletePod)
	ResizeFails = define(record.ReasonResizePending, "ResizeFails",
		`the node cannot apply the resize: {{.notice}}`,
		`continues once the node can, as when the container uses less memory than its new limit`,
		`or start it afresh with the new resources `+whenDispensable+deletePod)
	Terminating = define(record.ReasonTerminating, "Terminating",
		`it is being deleted{{with .finalizers}}, and is held by the finalizer {{.}}{{end}}`+
			`{{with .node}}, and node {{.}} has not yet confirmed that it stopped{{end}}`,
		`continues once it is gone`, see+`{{.describe}}`)
)

const whenDispensable = `once the others serve, and after a switchover if it leads: `

const notReady = `the pod is not Ready{{if .code}}; container {{.container}} last exited with code {{.code}}: {{.exit}}{{end}}` + warning

// What stops a roll or a scale-in, so that it costs no further member.
var (
	UpdateFailed = define(record.ReasonUpdateFailed, "UpdateFailed",
		`since its update the pod has {{if eq .setback "unready"}}lost readiness`+
			`{{else if eq .setback "ended"}}ended repeatedly{{else}}{{.setback}}{{end}}, so no other is updated`+
			`{{if .code}}; container {{.container}} exited with code {{.code}}: {{.exit}}{{end}}`+warning,
		`if the change is at fault, {{with .undo}}opslog undo -n {{$.namespace}} {{.}}{{else}}correct the spec or its definition{{end}}, `+
			`which repairs this member first`,
		`if not, it continues once the pod has stayed well for {{.time}}{{if .dispensable}}, or try a new pod with `+deletePod+`{{end}}`,
		`{{with .budget}}until then the budget {{.}} blocks drains: kubectl drain --disable-eviction gets past it, `+
			`and gives the change to each member that it takes{{end}}`,
		see+`{{if .code}}kubectl logs -n {{.namespace}} {{.name}} -c {{.container}} --previous{{else}}{{.describe}}{{end}}`)
	QuorumInDoubt = define(record.ReasonQuorumInDoubt, "QuorumInDoubt",
		inDoubt, afterDoubt, `if it is the old spec that keeps them from serving, replace it yourself with `+deletePod)
	RemovalInDoubt = define(record.ReasonQuorumInDoubt, "RemovalInDoubt",
		inDoubt, afterDoubt, `repair those or, if this pod is lost for good, let its member go with `+deletePod)
)

const (
	inDoubt    = `the pod still runs, and the database may need it while these members do not serve: {{.others}}`
	afterDoubt = `continues once they do`
)

// What concerns roles and lifecycle actions.
var (
	NoRole = define(record.ReasonNoRole, "NoRole",
		`the pod is Ready but has reported no role ({{.roles}})`+probe, afterProbe, see+podLogs)
	SecondLeader = define(record.ReasonNoRole, "SecondLeader",
		`the pod reports the role {{.role}}, which {{.leader}} has; it may hold a database of its own`+probe, afterProbe, see+podLogs)
	NoLeader = define(record.ReasonNoRole, "NoLeader",
		`no pod reports the role {{.role}}`,
		`continues once one does`, see+`opslog cluster list-instances -n {{.namespace}} {{.cluster}}`)
	RoleNotMoved = define(record.ReasonNoRole, "RoleNotMoved",
		`the role {{.role}} has not been seen to move from {{.from}}`,
		`continues once the pods report their new roles, and fails {{.limit}} after its start`)
	HandedOver = define(record.ReasonNoRole, "HandedOver",
		`the switchover succeeded, and the pod has not reported its new role yet`,
		`continues once it does, {{with .retry}}and it is asked again after {{.}}{{else}}or after {{.grace}}{{end}}`)
	MayLead = define(record.ReasonNoRole, "MayLead",
		`it was asked for a switchover, so {{.pod}} may lead by now`,
		`continues once the pods report their roles`)
	NoPodForAction = define(record.ReasonNotReady, "NoPodForAction",
		`the {{.action}} action cannot run: {{.error}}`,
		`continues once a pod can run it`)
	ActionFailed = define(record.ReasonActionFailed, "ActionFailed",
		`the {{.action}} action for {{.subject}} failed{{with .on}} on {{.}}{{end}}: {{.error}}`,
		`is tried again until it succeeds`, see+podLogs)
)

const (
	probe      = `{{with .probe}}; the probe failed: {{.}}{{end}}`
	afterProbe = `continues once its role probe reports one`
)

// What concerns claims and Services.
var (
	ClaimUnbound = define(record.ReasonVolumePending, "ClaimUnbound",
		`the claim is not bound`+warning,
		`continues once a volume is provisioned`, see+`{{.describe}}`)
	ClaimResize = define(record.ReasonResizePending, "ClaimResize",
		`the volume has {{.capacity}} of {{.request}}{{with .notice}}: {{.}}{{end}}`+warning,
		`continues once the volume has grown`, see+`{{.describe}}`)
	StoppedClaim = define(record.ReasonSpecMismatch, "StoppedClaim",
		`component {{.component}} has stop: true, and KubeBlocks grows no claim of a stopped component`,
		`continues once the component is started`)
	LastGoodCopy = define(record.ReasonNotReady, "LastGoodCopy",
		`no member that stays is serving, so this may be the last good copy of the data`,
		`is deleted once one serves, or with kubectl delete pvc -n {{.namespace}} {{.name}}`)
	ClaimsKept = define(record.ReasonClaimKept, "ClaimsKept",
		`claims of {{.component}} are kept, since they may hold the last copy of some data: `+
			`{{if eq .mark "ComponentRemoved"}}the component has left the spec`+
			`{{else if eq .mark "ShardNotDrained"}}the shard was removed, and no shardRemove action moved its data`+
			`{{else if eq .mark "ClaimTemplateRemoved"}}the claim template has left the spec`+
			`{{else if eq .mark "NotRequested"}}an edit put other members in the place of theirs, and neither named nor counted it`+
			`{{else if eq .mark "NoHandOver"}}their member led, or may have, and left with no hand-over`+
			`{{else if eq .mark "NoOlderMember"}}no member that held the data before the request remains`+
			`{{else}}they have the annotation opslog.io/kept{{end}}`,
		`put their members back in the spec`, `or delete the data on purpose with kubectl delete pvc -n {{.namespace}} {{.claims}}`)
	NoAddress = define(record.ReasonAddressPending, "NoAddress",
		`the load balancer has no address`+warning,
		`continues once the provider gives it one`, see+`{{.describe}}`)
)

// What users have asked for with controls.
var (
	Paused = define(record.ReasonPaused, "Paused",
		`the op is paused{{with .by}} by {{.}}{{end}}`,
		`continues with opslog resume -n {{.namespace}} {{.name}}`)
	Unapproved = define(record.ReasonAwaitingApproval, "Unapproved",
		`the op needs approval {{if eq .stage "before-leader"}}before the leader is touched{{else}}before it takes a step{{end}}, `+
			`and {{.error}}`,
		`{{with .requester}}continues once a user other than {{.}} runs opslog approve -n {{$.namespace}} {{$.name}}`+
			`{{else}}kubectl delete opsrequest -n {{.namespace}} {{.name}}, and submit it again while the webhook runs{{end}}`)
	EndedPaused = define(record.ReasonPaused, "EndedPaused",
		endedBlocked, underAnotherOp)
	EndedUnapproved = define(record.ReasonAwaitingApproval, "EndedUnapproved",
		endedBlocked, underAnotherOp)
	UnapprovedEdit = define(record.ReasonAwaitingApproval, "UnapprovedEdit",
		`component {{.component}} differs from the spec, and the Cluster requires approval, which only an op can have`, underAnotherOp)
	UnapprovedRemoval = define(record.ReasonAwaitingApproval, "UnapprovedRemoval",
		`the spec no longer yields {{with .member}}{{.}}{{else}}shard {{.shard}}{{end}}, `+
			`the Cluster requires approval, and no op asks for that removal`,
		`put it back in the spec, and remove it with a HorizontalScaling op`)
	UnapprovedTeardown = define(record.ReasonAwaitingApproval, "UnapprovedTeardown",
		`component {{.component}} has left the spec, and the Cluster requires approval, which only an op can have`,
		`put it back in the spec, or let it be deleted with opslog cluster controls -n {{.namespace}} {{.name}} --require-approval none`)
	WindowClosed = define(record.ReasonOutsideWindow, "WindowClosed",
		`its window ({{.window}}) is closed`,
		`continues at {{.opens}}`, `{{with .op}}in an emergency, opslog override -n {{$.namespace}} {{.}} --reason TEXT{{end}}`)
	Soaking = define(record.ReasonSoaking, "Soaking",
		`its members must serve for {{.soak}} before the next is disrupted`,
		`continues at {{.end}}, unless one stops serving`)
	ControlUnreadable = define(record.ReasonSpecMismatch, "ControlUnreadable",
		`{{.error}}`,
		`continues once the annotation is corrected: kubectl edit {{.kind}} -n {{.namespace}} {{.name}}`)
)

const (
	endedBlocked   = `component {{.component}} differs from the spec, and the op {{.op}} ended while it was held`
	underAnotherOp = `continues under another op on the component, such as opslog undo or a restart with --force`
)

// Where the Cluster's spec cannot give what is awaited.
var (
	ClusterUnreadable = define(record.ReasonSpecMismatch, "ClusterUnreadable",
		`the Cluster cannot be read: {{.error}}`,
		`continues once its spec is corrected`)
	SpecInvalid = define(record.ReasonSpecMismatch, "SpecInvalid",
		`{{with .component}}component {{.}} cannot be run as written: {{end}}{{.error}}`, afterCorrection)
	ServiceTwice = define(record.ReasonSpecMismatch, "ServiceTwice",
		`the spec yields two Services named {{.service}}`, afterCorrection)
	ScaledToZero = define(record.ReasonSpecMismatch, "ScaledToZero",
		`{{with .sharding}}sharding {{.}} has shards{{else}}component {{.component}} has replicas{{end}}: 0, `+
			`which would delete all its data; `+
			`stop it, or set persistentVolumeClaimRetentionPolicy.whenScaled: Retain`, afterCorrection)
	SpecLacksEdit = define(record.ReasonSpecMismatch, "SpecLacksEdit",
		`{{if .cluster}}the spec never yields this pod: {{end}}`+lacking+`{{with .claims}}; its claim {{.}} was deleted, `+
			`so it would start empty{{end}}`,
		afterEdit, giveUp)
	SpecReverted = define(record.ReasonSpecReverted, "SpecReverted",
		`{{or .writer "another writer"}} undid the op's edit, which is not made again: `+lacking, afterEdit, giveUp)
	ComponentGone = define(record.ReasonSpecMismatch, "ComponentGone",
		`the spec no longer has component {{.component}}`,
		`continues if it comes back`, giveUp)
	ComponentStopped = define(record.ReasonSpecMismatch, "ComponentStopped",
		`component {{.component}} has stop: true, so it has no pods`,
		`continues once stop is removed from the spec`, giveUp)
	NoShards = define(record.ReasonSpecMismatch, "NoShards",
		`sharding {{.component}} has shards: 0, so it yields no pods`,
		`continues once it has a shard`, giveUp)
	ResourcesChanged = define(record.ReasonSpecMismatch, "ResourcesChanged",
		`the pod was made with {{.wanted}} and has {{.actual}}: admission or another writer changed it`,
		`look for a mutating webhook or an autoscaler, then delete the pod`, giveUp)
	UpdateStrategy = define(record.ReasonSpecMismatch, "UpdateStrategy",
		`the pod is outdated, and instanceUpdateStrategy has {{.setting}}`,
		`continues once the strategy is changed, or with kubectl delete pod -n {{.namespace}} {{.name}}`)
	OnDelete = define(record.ReasonSpecMismatch, "OnDelete",
		`the pod is outdated, and instanceUpdateStrategy has type: OnDelete`,
		`continues once each pod is deleted, one at a time and the leader last`,
		see+`kubectl get pods -n {{.namespace}} -L kubeblocks.io/role`)
	StrictInPlace = define(record.ReasonSpecMismatch, "StrictInPlace",
		`the change needs a new pod, and {{.field}} is StrictInPlace`,
		`continues once the policy is PreferInPlace, or with kubectl delete pod -n {{.namespace}} {{.name}}`)
	AccountLost = define(record.ReasonSpecMismatch, "AccountLost",
		`{{with .claim}}the account {{$.account}} has no Secret, and the data on the claim {{.}} may have a password already`+
			`{{else}}the Secret of the account {{.account}} was deleted, and the database still has that password{{end}}`,
		`continues once these Secrets are restored, with the labels app.kubernetes.io/managed-by=kubeblocks and `+
			`app.kubernetes.io/instance={{.cluster}}: {{.missing}}`)
	NeedsKubeBlocks = define(record.ReasonSpecMismatch, "NeedsKubeBlocks",
		`opslog cannot finish this {{.type}} op, which is under way`,
		`switch KubeBlocks' ops controller back on until it ends, or give up with kubectl delete ops -n {{.namespace}} {{.name}}`)
)

const (
	afterCorrection = `continues once the spec or its definitions are corrected: ` + editCluster
	lacking         = `the spec has {{.field}}: {{.has}} and the op needs {{.needs}}`
	afterEdit       = `{{.changes}} would end it: kubectl edit cluster -n {{.namespace}} {{or .cluster .name}}`
)

// What the API server refuses, and what KubeBlocks has not done.
var (
	WriteRefused = define(record.ReasonRefused, "WriteRefused",
		`the API server did not accept the {{.verb}} ({{.why}}): {{.error}}`,
		`is tried again until the API server accepts it`)
	PodRefused = define(record.ReasonRefused, "PodRefused",
		`the pod could not be made`+warning,
		`continues once the API server accepts it`, see+describeLimits)
	OverQuota = define(record.ReasonRefused, "OverQuota",
		`the pod does not fit ResourceQuota {{.quota}}: it needs {{.needs}} of {{.resource}}, and {{.used}} of {{.hard}} is used`,
		`continues once the quota has room`, see+`kubectl describe resourcequota -n {{.namespace}} {{.quota}}`)
	PodMissing = define(record.ReasonPodMissing, "PodMissing",
		`the spec yields this pod, and it does not exist; the evidence does not show why`,
		`look at what may refuse it: quotas, admission webhooks, and the KubeBlocks manager's log`, see+describeLimits)
	PodNotMade = define(record.ReasonPodMissing, "PodNotMade",
		`the spec yields this pod, and the failing controller has not made it`,
		`continues once that error ends`)
	PodNotAskedFor = define(record.ReasonPodMissing, "PodNotAskedFor",
		`the spec yields this pod, and its InstanceSet has only replicas: {{.replicas}}; the evidence does not show why`,
		`continues once KubeBlocks raises them, so read its manager's log`,
		see+`kubectl describe its -n {{.namespace}} {{.instanceSet}}`)
	ControllerFails = define(record.ReasonControllerError, "ControllerFails",
		`its controller fails: {{.warning}}{{with .generation}} (generation {{.}}, observed {{$.observed}}){{end}}`,
		`continues once that error ends{{if .generation}}, which may take a fix of the definition or of KubeBlocks{{end}}`,
		see+`{{.describe}}`)
	ControllerLags = define(record.ReasonControllerSilent, "ControllerLags",
		`its spec is at generation {{.generation}}, and its controller has got only to {{.observed}}`+
			`{{with .pod}}, so nothing has asked for pod {{.}}{{end}}`,
		`continues once its controller catches up, so read that controller's log`, see+`{{.describe}}`)
	StaleQueueEntry = define(record.ReasonControllerSilent, "StaleQueueEntry",
		`its annotation kubeblocks.io/ops-request lists the op {{.op}} as running, which has ended or is not among the evidence`,
		`starts once that entry is gone`, see+`kubectl get ops -n {{.namespace}} {{.op}}`,
		`if it has ended, remove the entry with `+editCluster)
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

const describeLimits = `kubectl describe resourcequota,limitrange -n {{.namespace}}`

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

// What concerns an engine.
var (
	StartNotShown = define(record.ReasonControllerSilent, "StartNotShown",
		`its status does not show its start yet`,
		`continues once opslog has written the status`, `if this lasts, the engine's log says why it cannot`)
	TurnFailing = define(record.ReasonTurnFailing, "TurnFailing",
		`nothing is done for the Cluster: {{.error}}`,
		`is tried again every 30 s`, `read the engine's log, and undo the latest change to the Cluster or its definitions`)
	// ShownInStatus has no reason of its own: it takes that of the condition which it quotes.
	ShownInStatus = define("", "ShownInStatus",
		`its status says: {{.message}}`,
		`this is from the op's status, so check that the engine that wrote it still runs`)
)
