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
		`{{else if .giveUp}}or give up with opslog abort -n {{.namespace}} {{.op}} --reason TEXT{{end}}`
	// wayBack is empty unless the op's own change may be the cause, and can be taken back.
	wayBack     = giveUp + `{{with .undo}}or take the change back with opslog undo -n {{$.namespace}} {{.}}{{end}}`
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
	NotCreatedYet = define(record.ReasonQueued, "NotCreatedYet",
		`this op needs it, and it does not exist yet`,
		`continues if it is created within {{.time}}, and fails otherwise`)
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

// What concerns roles and lifecycle actions.
var (
	NoRole = define(record.ReasonNoRole, "NoRole",
		`the pod is Ready but has reported no role ({{.roles}})`+probe+replaces, afterProbe, afterEviction, see+podLogs)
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
	Scheduled = define(record.ReasonScheduled, "Scheduled",
		`the op is scheduled for {{.at}}`,
		`joins the queue then, and holds up no other op meanwhile`,
		`to start it now, kubectl annotate ops -n {{.namespace}} {{.name}} opslog.io/not-before-`)
	BegunEarly = define(record.ReasonScheduled, "BegunEarly",
		`the op is scheduled for {{.at}}, though its status says that it has begun`,
		`takes no step until then`,
		`to let it go on now, kubectl annotate ops -n {{.namespace}} {{.name}} opslog.io/not-before-`)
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
		`switch KubeBlocks' ops controller back on until it ends, or give up with opslog abort -n {{.namespace}} {{.name}} --reason TEXT`)
)

const (
	afterCorrection = `continues once the spec or its definitions are corrected: ` + editCluster
	lacking         = `the spec has {{.field}}: {{.has}} and the op needs {{.needs}}`
	afterEdit       = `{{.changes}} would end it: kubectl edit cluster -n {{.namespace}} {{or .cluster .name}}`
)

// What concerns an engine.
var (
	StartNotShown = define(record.ReasonControllerSilent, "StartNotShown",
		`its status does not show its start yet`,
		`continues once opslog has written the status`, `if this lasts, the engine's log says why it cannot`)
	EngineSilent = define(record.ReasonControllerSilent, "EngineSilent",
		`opslog's engine runs this Cluster, and has not done the work that is due on {{.due}}`,
		`continues once the engine acts, so check that it runs and read its log`,
		see+`kubectl get pods -A -l app.kubernetes.io/name=opslog`)
	TurnFailing = define(record.ReasonTurnFailing, "TurnFailing",
		`nothing is done for the Cluster: {{.error}}`,
		`is tried again every 30 s`, `read the engine's log, and undo the latest change to the Cluster or its definitions`)
	// ShownInStatus has no reason of its own: it takes that of the condition which it quotes.
	ShownInStatus = define("", "ShownInStatus",
		`{{if .cluster}}the Cluster's{{else}}its{{end}} status says: {{.message}}`,
		`this is from the {{if .cluster}}Cluster's{{else}}op's{{end}} status, so check that the engine that wrote it still runs`,
		see+`{{if .cluster}}opslog why -n {{.namespace}} cluster/{{.cluster}}{{end}}`)
)
