package wait

import "github.com/opslog/opslog/events/record"

// What KubeBlocks has not done.
var (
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
)

// What keeps KubeBlocks from taking in a spec.
var (
	SpecRefused = define(record.ReasonControllerError, "SpecRefused",
		`KubeBlocks does not accept its spec: {{.notice}}`,
		`continues once the spec is corrected, or what it names is installed`,
		see+`kubectl edit cluster -n {{.namespace}} {{.cluster}}`)
	DefinitionStale = define(record.ReasonControllerError, "DefinitionStale",
		`it is at generation {{.generation}} and its controller has got only to {{.observed}}, so KubeBlocks changes nothing that uses it`+
			`{{with .message}}: {{.}}{{end}}`,
		`continues once its controller accepts the latest edit, or that is undone; the manager's log says what it lacks`, showDefinition)
	DefinitionUnavailable = define(record.ReasonControllerError, "DefinitionUnavailable",
		`it is Unavailable, so KubeBlocks changes nothing that uses it{{with .message}}: {{.}}{{end}}`,
		`continues once it is corrected or put back, as by a rollback of its addon`, showDefinition)
	DefinitionAbsent = define(record.ReasonControllerError, "DefinitionAbsent",
		`the spec calls for it, and it is not among the definitions`,
		`continues once its addon is installed, or the spec names another`, see+`kubectl get {{.kind}}`)
	UpdatedOnDelete = define(record.ReasonSpecMismatch, "UpdatedOnDelete",
		`its pods serve and are not as the spec asks, and instanceUpdateStrategy has type: OnDelete`,
		`continues once each outdated pod is deleted, one at a time and the leader last`,
		see+`kubectl get pods -n {{.namespace}} -L kubeblocks.io/role`)
	NotSettled = define(record.ReasonControllerSilent, "NotSettled",
		`no pod is seen to be at fault, and {{with .phase}}its phase is still {{.}}{{else}}it has no phase yet{{end}}; `+
			`the evidence does not show why{{with .maybe}}, unless its definition has a {{.}} action, which has not been done{{end}}`,
		readManagerLog, managerLog)
	ClaimNotAsked = define(record.ReasonControllerSilent, "ClaimNotAsked",
		`the spec gives it more storage than it requests, and KubeBlocks has not raised that; the evidence does not show why`,
		`check that its StorageClass has allowVolumeExpansion: true`, readManagerLog, managerLog)
)

const (
	showDefinition = see + `kubectl describe {{.kind}} {{.name}}`
	readManagerLog = `continues once KubeBlocks moves it on, so read its manager's log`
	managerLog     = see + `kubectl logs -n kb-system -l app.kubernetes.io/name=kubeblocks -c manager --tail 500`
)

// The lifecycle actions that KubeBlocks owes.
var (
	PostProvisionDue = define(record.ReasonActionDue, "PostProvisionDue",
		`its definition has a postProvision action, and that has not succeeded yet`, afterAction, managerLog)
	MemberJoinDue = define(record.ReasonActionDue, "MemberJoinDue",
		`the pod has not joined the database: the memberJoin action has not succeeded yet`, afterAction, managerLog)
	MemberLeaveDue = define(record.ReasonActionDue, "MemberLeaveDue",
		`the spec no longer yields this pod, and {{if .maybe}}KubeBlocks has not removed it; the evidence lacks its definition, `+
			`but the usual cause is that {{end}}the memberLeave action, which comes first, has not succeeded yet`,
		afterAction, managerLog)
	DataLoadDue = define(record.ReasonActionDue, "DataLoadDue",
		`the pod has not got its data: the dataDump and dataLoad actions have not succeeded yet`,
		`continues once the copy is complete`, see+podLogs)
	PreTerminateDue = define(record.ReasonActionDue, "PreTerminateDue",
		`it is being deleted, and its preTerminate action, which comes first, has not succeeded yet`+warning,
		afterAction, withoutPreTerminate, skipPreTerminate)
	PreTerminateFails = define(record.ReasonActionFailed, "PreTerminateFails",
		`it is being deleted, and its preTerminate action, which comes first, fails`+warning,
		withoutPreTerminate, skipPreTerminate)
)

const (
	afterAction         = `KubeBlocks tries it again until it does, and gives the error only in its manager's log`
	withoutPreTerminate = `it can be deleted without that action, which then leaves undone whatever it cleans up`
	skipPreTerminate    = see + `kubectl annotate cmp -n {{.namespace}} {{.name}} apps.kubeblocks.io/skip-pre-terminate=true`
)

// What concerns a Cluster as a whole.
var (
	DeletionHeld = define(record.ReasonSpecMismatch, "DeletionHeld",
		`its deletion was asked for, which cannot be taken back, and terminationPolicy: DoNotTerminate keeps it`,
		`it runs on as before; to delete it with its data, set terminationPolicy to Delete`, see+editCluster)
	DeletionNotBegun = define(record.ReasonControllerSilent, "DeletionNotBegun",
		`its deletion was asked for, and KubeBlocks has not begun it`,
		`continues once the manager acts, so check that it runs and read its log`,
		see+`kubectl get pods -A -l app.kubernetes.io/name=kubeblocks`)
	NoMemberServes = define(record.ReasonDown, "NoMemberServes",
		`component {{.component}} is down: no member serves`, afterOutage, listInstances)
	NoMajority = define(record.ReasonNoQuorum, "NoMajority",
		`component {{.component}} has no quorum: only {{.serving}} of its {{.members}} voting members serve`, afterOutage, listInstances)
	NoneLeads = define(record.ReasonNoQuorum, "NoneLeads",
		`component {{.component}} may have no quorum: enough members are Ready, and none leads`,
		`ends once they elect a leader, so read their logs`, listInstances)
)

const (
	afterOutage   = `ends once enough members serve again, so mend what holds them up`
	listInstances = see + `opslog cluster list-instances -n {{.namespace}} {{.cluster}}`
)
