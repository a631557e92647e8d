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
