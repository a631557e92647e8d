package wait

import "github.com/opslog/opslog/events/record"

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

// What the API server refuses.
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
)

const describeLimits = `kubectl describe resourcequota,limitrange -n {{.namespace}}`
