package wait

import "github.com/opslog/opslog/events/record"

const (
	whyOfOp        = see + `opslog why -n {{.namespace}} {{.op}}`
	whyOfCluster   = see + `opslog why -n {{.namespace}} cluster/{{.name}}`
	goPastIt       = `to go past this Cluster: opslog rollout resume -n {{.rolloutNamespace}} {{.rollout}}`
	orAbortRollout = `or end it with opslog rollout abort -n {{.rolloutNamespace}} {{.rollout}}`
)

// What stops an OpsRollout at one of its Clusters.
var (
	TargetFailed = define(record.ReasonOpsRolloutStopped, "TargetFailed",
		`{{if .canary}}the canary {{end}}{{.namespace}}/{{.name}} failed: {{.message}}`+
			`{{with .tolerated}}, and no more failures than {{.}} are tolerated{{end}}`,
		whyOfOp, goPastIt, orAbortRollout)
	TargetNeedsPerson = define(record.ReasonOpsRolloutStopped, "TargetNeedsPerson",
		`the op {{.op}} of {{.namespace}}/{{.name}} needs a person: {{.object}}: {{.reason}}`,
		`continues once that op does`, whyOfOp, orAbortRollout)
	TargetBroke = define(record.ReasonOpsRolloutStopped, "TargetBroke",
		`{{.namespace}}/{{.name}} was updated and needs a person: {{.object}}: {{.reason}}`,
		whyOfCluster, goPastIt, orAbortRollout)
	TargetSuspect = define(record.ReasonOpsRolloutStopped, "TargetSuspect",
		`{{.namespace}}/{{.name}} broke or was put back after its update, so the change may be bad`,
		see+`opslog timeline -n {{.namespace}} cluster/{{.name}}`, goPastIt, orAbortRollout)
	TargetOpRefused = define(record.ReasonRefused, "TargetOpRefused",
		`the API server did not accept the op for {{.namespace}}/{{.name}}: {{.error}}`,
		`is tried again until the API server accepts it`, `{{if .passable}}`+goPastIt+`{{end}}`, orAbortRollout)
)

// What else stops an OpsRollout.
var (
	AuthorUnknown = define(record.ReasonOpsRolloutStopped, "AuthorUnknown",
		`no seal shows who made it, so no op can be made in their name: the webhook did not see it made, or the engine's key has changed`,
		`turn the webhook on, and make the OpsRollout again`, orAbortRollout)
	AuthorDenied = define(record.ReasonOpsRolloutStopped, "AuthorDenied",
		`its author {{.user}} may not {{.verb}} {{.resource}} in {{with .in}}namespace {{.}}{{else}}every namespace{{end}}`,
		`continues within a minute of that right being granted`, orAbortRollout)
	ReviewFails = define(record.ReasonRefused, "ReviewFails",
		`the rights of its author {{.user}} cannot be checked: {{.error}}`,
		`is tried again; the engine needs create on subjectaccessreviews`)
	NamespaceUnwatched = define(record.ReasonOpsRolloutStopped, "NamespaceUnwatched",
		`the engine does not watch namespace {{.in}}`,
		`add it to the engine's --namespaces`, orAbortRollout)
	OpsRolloutNotRun = define(record.ReasonOpsRolloutStopped, "OpsRolloutNotRun",
		`it is not run{{with .phase}} here, though its status says {{.}}{{end}}: observe mode makes no ops`,
		`an engine in operate or standalone mode runs it`)
)

// What an OpsRollout waits for in its ordinary course.
var (
	OpsRolloutPaused = define(record.ReasonPaused, "OpsRolloutPaused",
		`it is paused{{with .by}} by {{.}}{{end}}, and makes no op; those that it has made go on`,
		`continues with opslog rollout resume -n {{.namespace}} {{.name}}`)
	SiteBefore = define(record.ReasonQueued, "SiteBefore",
		`it waits for the site {{.site}} to finish`,
		`continues once the hub releases it`)
	OpsRolloutStarts = define(record.ReasonInProgress, "OpsRolloutStarts",
		`it is checking its author's rights, and fixing its targets`,
		`continues by itself`)
	BatchRuns = define(record.ReasonInProgress, "BatchRuns",
		`{{if .canary}}the canary {{end}}{{.namespace}}/{{.name}} is being updated by the op {{.op}}`+
			`{{with .others}}, with {{.}} more in its batch{{end}}`,
		`continues once the ops of this batch have ended`, whyOfOp)
	BatchSoaks = define(record.ReasonSoaking, "BatchSoaks",
		`the updated Clusters must stay well for {{.soak}}`,
		`continues at {{.end}}, unless one does not`)
	TargetUnwell = define(record.ReasonSoaking, "TargetUnwell",
		`{{.namespace}}/{{.name}} was updated and is not well: {{.object}}: {{.reason}}`,
		`continues once it is well`, whyOfCluster)
)
