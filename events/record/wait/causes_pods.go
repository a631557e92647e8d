package wait

import "github.com/opslog/opslog/events/record"

// What keeps a pod from serving.
var (
	NotStarted = define(record.ReasonNotReady, "NotStarted",
		`the pod was given to node {{.node}}, which has not begun to start it`,
		`if this lasts, check that the kubelet and the container runtime run there`, see+`kubectl describe node {{.node}}`)
	SandboxFails = define(record.ReasonNotReady, "SandboxFails",
		`node {{.node}} cannot set up the pod's sandbox`+warning,
		`{{if .memory}}continues once the pod has more memory`+
			`{{else}}continues once it can: check the container runtime and the network plugin there{{end}}`,
		see+`{{if not .memory}}kubectl describe node {{.node}}{{end}}`)
	ImagePull = define(record.ReasonImagePull, "ImagePull",
		`container {{.container}} cannot pull {{.image}}: {{.notice}}`,
		`continues once the image pulls`,
		`{{with .account}}if its name is right, the registry wants a login: `+
			`give the pod, or its ServiceAccount {{.}}, imagePullSecrets{{end}}`,
		wayBack, see+`{{.describe}}`)
	CannotStart = define(record.ReasonCrashLoop, "CannotStart",
		`container {{.container}} cannot start: {{.notice}}`,
		`{{if .key}}continues once {{.root}} has the key {{.key}}`+
			`{{else if .root}}continues once {{.root}} exists: create it, or correct the name that refers to it`+
			`{{else}}continues once it starts{{end}}`,
		wayBack, see+`{{.describe}}`)
	Crashes = define(record.ReasonCrashLoop, "Crashes",
		`container {{.container}} does not stay up{{with .notice}}: {{.}}{{end}}{{if .code}}; it exited with code {{.code}}: `+
			`{{.exit}}{{end}}`+whyItExited,
		untilItStaysUp, wayBack, see+lastLog)
	Flaps = define(record.ReasonCrashLoop, "Flaps",
		`container {{.container}} keeps restarting; it last exited with code {{.code}}: {{.exit}}`+whyItExited,
		untilItStaysUp, wayBack, see+lastLog)
	PodEnded = define(record.ReasonCrashLoop, "PodEnded",
		`the pod is in phase {{.phase}}`+whyItEnded+warning,
		`{{if .stays}}it will not run again, and nothing replaces it until you delete it: `+deletePod+
			`{{else}}continues once it is replaced{{end}}`,
		afterEviction, see+`{{.describe}}`)
	RepairBackOff = define(record.ReasonCrashLoop, "RepairBackOff",
		`the pod is in phase {{.phase}}, and has ended {{.count}} times in a row`+whyItEnded,
		`it is replaced at {{.at}}, after a back-off of {{.backOff}}`, afterEviction, see+`{{.describe}}`)
	NotReady = define(record.ReasonNotReady, "NotReady",
		notReady+replaces,
		`continues once it is Ready`, mendExit, afterEviction, see+`{{.describe}}`)
	MountFails = define(record.ReasonVolumePending, "MountFails",
		notReady,
		`{{if .attached}}continues once the node that had the volume lets go of it, which a node that is down never does`+
			`{{else}}continues once its volumes are mounted{{end}}`,
		see+`{{if .attached}}kubectl get volumeattachments{{end}}`, see+`{{.describe}}`)
	MountSourceMissing = define(record.ReasonVolumePending, "MountSourceMissing",
		`it was not found, and a pod cannot start without it`+warning,
		`continues once it exists: create it, or correct the name that refers to it`)
	TooLittleMemory = define(record.ReasonSpecMismatch, "TooLittleMemory",
		`it gives component {{.component}} a memory limit of {{.memory}}, in which no container can start`+
			`{{with .meant}}; {{.}} may have been meant{{end}}`,
		`{{if eq .kind "cluster"}}correct the limit: `+editCluster+
			`{{else}}ask for more in another VerticalScaling, with force: true{{end}}`,
		wayBack)
	MinReadySeconds = define(record.ReasonNotReady, "MinReadySeconds",
		`the pod is Ready, but not yet for {{if eq .after "lessMemory"}}the {{.time}} that the first member with less memory is given`+
			`{{else if eq .after "failure"}}the {{.time}} that it is given since the pod before it failed`+
			`{{else}}minReadySeconds{{with .time}} ({{.}}){{end}}{{end}}`+replaces,
		`continues once it has stayed Ready`, afterEviction)
	PodResize = define(record.ReasonResizePending, "PodResize",
		`the node has not applied the resize: {{.notice}}`,
		`continues once the container has the new resources`, see+`{{.describe}}`)
	ResizeInfeasible = define(record.ReasonUnschedulable, "ResizeInfeasible",
		`the pod's node can never give it the new resources: {{.notice}}`,
		`ask for less, or have it scheduled anew `+whenDispensable+deletePod, wayBack)
	ResizeFails = define(record.ReasonResizePending, "ResizeFails",
		`the node cannot apply the resize: {{.notice}}`,
		`continues once the node can, as when the container uses less memory than its new limit`,
		`or start it afresh with the new resources `+whenDispensable+deletePod, wayBack)
	Terminating = define(record.ReasonTerminating, "Terminating",
		`it is being deleted{{with .finalizers}}, and is held by the finalizer {{.}}{{end}}`+
			`{{with .node}}, and node {{.}} has not yet confirmed that it stopped{{end}}`+whyItEnded,
		`continues once it is gone`, see+`{{.describe}}`)
)

const whenDispensable = `once the others serve, and after a switchover if it leads: `

const notReady = `the pod is not Ready{{if .code}}; container {{.container}} last exited with code {{.code}}: {{.exit}}{{end}}` +
	whyItExited + warning

// What is known of a container's exit, beyond its code.
const (
	whyItExited = `{{with .limit}}; its memory limit is {{.}}{{with $.was}}, lowered from {{.}}{{end}}{{end}}` +
		`{{with .probe}}; the kubelet restarts it when its probe fails: {{.}}{{end}}` +
		`{{with .denied}}; it was refused access to a file: {{.}}{{end}}`
	mendExit = `{{if .limit}}raise its memory limit{{with .was}}, which was {{.}}{{end}}, or have it use less` +
		`{{else if eq .exit "OOMKilled"}}its node ran out of memory: have it request what it uses` +
		`{{else if .probe}}correct that probe in the ComponentDefinition, or give it more time, unless the container really hangs` +
		`{{else if .denied}}if that file is on its volume, let its user write there: set fsGroup, or the runAsUser that owns ` +
		`the files, in the pod's securityContext{{if not .worksFor}}, which is in the ComponentDefinition's runtime{{end}}{{end}}`
	untilItStaysUp = `{{if or .limit .probe .denied (eq .exit "OOMKilled")}}` + mendExit + `{{else}}continues once it stays up{{end}}`
	// The log of a container that was killed for memory just stops.
	lastLog = `{{if .limit}}{{.describe}}{{else}}kubectl logs -n {{.namespace}} {{.name}} -c {{.container}} --previous{{end}}`

	whyItEnded    = `{{with .notice}}: {{.}}{{end}}`
	replaces      = `{{with .replaces}}; it replaces a pod that ended: {{.}}{{end}}`
	afterEviction = `{{if .evicted}}so that it is not evicted again, give it more of what ran out, or make room on its node{{end}}`
)

// What stops a roll or a scale-in, so that it costs no further member.
var (
	UpdateFailed = define(record.ReasonUpdateFailed, "UpdateFailed",
		`since its update the pod has {{if eq .setback "unready"}}lost readiness`+
			`{{else if eq .setback "ended"}}ended repeatedly{{else}}{{.setback}}{{end}}, so no other is updated`+whyItEnded+
			`{{if .code}}; container {{.container}} exited with code {{.code}}: {{.exit}}{{end}}`+whyItExited+warning+replaces,
		mendExit, afterEviction,
		`if the change is at fault, {{with .undo}}opslog undo -n {{$.namespace}} {{.}}`+
			`{{else}}{{if .parameters}}correct the parameters with opslog cluster configure --force`+
			`{{else}}correct the spec or its definition{{end}}{{end}}, `+
			`which repairs this member first`,
		`if not, it continues once the pod has stayed well for {{.time}}{{if .dispensable}}, or try a new pod with `+deletePod+`{{end}}`,
		`{{with .budget}}until then the budget {{.}} blocks drains: kubectl drain --disable-eviction gets past it, `+
			`and gives the change to each member that it takes{{end}}`,
		see+`{{if .code}}`+lastLog+`{{else}}{{.describe}}{{end}}`)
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
		`the claim is not bound{{if .lost}}: its volume is gone{{end}}{{with .notice}}: {{.}}{{end}}`+warning,
		`{{if .lost}}restore its PersistentVolume, or its data must come from another member or a backup`+
			`{{else if .root}}continues once {{.root}} exists: a claim's class cannot be changed`+
			`{{else}}continues once a volume is provisioned{{if or .notice .warning}}: check its StorageClass, `+
			`and that the provisioner runs{{end}}{{end}}`,
		wayBack, see+`{{.describe}}`)
	ClaimMissing = define(record.ReasonUnschedulable, "ClaimMissing",
		`the claim does not exist, and pod {{.pod}} mounts it`,
		`continues once it does: look at what may refuse it`, wayBack, see+describeLimits)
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
		`put their members back in the spec`, `or delete the data on purpose with kubectl delete pvc -n {{.namespace}} {{args .claims}}`)
	NoAddress = define(record.ReasonAddressPending, "NoAddress",
		`the load balancer has no address`+warning,
		`continues once the provider gives it one`, see+`{{.describe}}`)
)

// What the API server refuses.
var (
	WriteRefused = define(record.ReasonRefused, "WriteRefused",
		`the API server did not accept the {{.verb}} ({{.why}}): {{.error}}`,
		mendRefusal, `is tried again until the API server accepts it`, wayBack, see+seeRefuser)
	PodRefused = define(record.ReasonRefused, "PodRefused",
		`the pod could not be made`+warning,
		mendRefusal, `continues once the API server accepts it`, wayBack, see+seeRefuser)
	ClaimRefused = define(record.ReasonRefused, "ClaimRefused",
		`the claim could not be made`+warning,
		mendRefusal, `continues once the API server accepts it`, wayBack, see+seeRefuser)
	OverQuota = define(record.ReasonRefused, "OverQuota",
		`the {{if eq .kind "pod"}}pod{{else}}claim{{end}} does not fit ResourceQuota {{.quota}}: `+
			`it needs {{.needs}} of {{.resource}}, and {{.used}} of {{.hard}} is used`,
		`continues once the quota has room`, wayBack, see+`kubectl describe resourcequota -n {{.namespace}} {{.quota}}`)
)

// The fact by says what refuses a write, and refuser is its name.
const (
	mendRefusal = `{{if eq .by "quota"}}raise ResourceQuota {{.refuser}}, or free some of it` +
		`{{else if eq .by "quotaTerms"}}give every container the amounts that ResourceQuota {{.refuser}} counts, ` +
		`or add a LimitRange with defaults` +
		`{{else if eq .by "limitRange"}}change the namespace's LimitRange, or ask for amounts that it allows` +
		`{{else if eq .by "podSecurity"}}remove what violates the level {{.refuser}} from the spec or its definition, ` +
		`or relax the namespace's label pod-security.kubernetes.io/enforce` +
		`{{else if eq .by "serviceAccount"}}correct serviceAccountName, or make the account: ` +
		`kubectl create serviceaccount -n {{.namespace}} {{.refuser}}` +
		`{{else if eq .by "class"}}create {{.root}}, or correct the name that refers to it` +
		`{{else if eq .by "webhook"}}ask whoever runs the admission webhook {{.refuser}}` +
		`{{else if eq .by "policy"}}meet the ValidatingAdmissionPolicy {{.refuser}}, or have it changed` +
		`{{else if eq .by "escalation"}}the engine can give a definition only rights that it holds: ` +
		`if this one should have them, grant them to {{.refuser}}, as the chart's value addonRules does` +
		`{{else if eq .by "rbac"}}grant that permission to {{.refuser}}{{end}}`
	seeRefuser = `{{if eq .by "quota" "quotaTerms"}}kubectl describe resourcequota -n {{.namespace}} {{.refuser}}` +
		`{{else if eq .by "limitRange"}}kubectl describe limitrange -n {{.namespace}}` +
		`{{else if eq .by "podSecurity"}}kubectl get namespace {{.namespace}} --show-labels` +
		`{{else if eq .by "webhook"}}kubectl get validatingwebhookconfigurations,mutatingwebhookconfigurations` +
		`{{else if eq .by "policy"}}kubectl describe validatingadmissionpolicy {{.refuser}}{{end}}`
	describeLimits = `kubectl describe resourcequota,limitrange -n {{.namespace}}`
)
