package wait

import "github.com/opslog/opslog/events/record"

// What is wrong with a Node.
var (
	NodeLost = define(record.ReasonNodeDown, "NodeLost",
		`the node is not Ready, and has stopped reporting{{with .notice}}: {{.}}{{end}}`+warning,
		`bring the node back: check the machine, its network and its kubelet`,
		`if it is lost for good, and only once it is surely powered off, free its pods and volumes with `+
			`kubectl taint node {{.name}} node.kubernetes.io/out-of-service=nodeshutdown:NoExecute`,
		see+`{{.describe}}`)
	NodeNotReady = define(record.ReasonNodeDown, "NodeNotReady",
		`the node is not Ready{{with .notice}}: {{.}}{{end}}`+warning,
		`{{if .runtime}}start or mend the container runtime on that node{{else}}mend the node: read its kubelet's log{{end}}`,
		see+`{{.describe}}`)
	NodeCordoned = define(record.ReasonUnschedulable, "NodeCordoned",
		`the node is cordoned, and a pod fits no other`,
		`once its maintenance is over, kubectl uncordon {{.name}}`)
	NodeUnderPressure = define(record.ReasonUnschedulable, "NodeUnderPressure",
		`the node takes no pods while it reports {{.pressure}}, and a pod fits no other`,
		`relieve the node of that`, see+`{{.describe}}`)
	NodeTainted = define(record.ReasonUnschedulable, "NodeTainted",
		`the node has the taint {{.taint}}, and a pod that does not tolerate it fits no other`,
		`add a toleration to `+policy+`, or remove the taint with kubectl taint node {{.name}} {{.taint}}-`)
)

// What keeps a pod from getting a node.
var (
	NotScheduled = define(record.ReasonNotReady, "NotScheduled",
		`the pod is not scheduled yet, and no scheduler has said why`,
		`if this lasts, check that the scheduler {{with .scheduler}}{{.}} {{end}}runs`,
		see+`{{if .scheduler}}{{.describe}}{{else}}kubectl get lease -n kube-system kube-scheduler -o yaml{{end}}`)
	Gated = define(record.ReasonUnschedulable, "Gated",
		`the scheduler may not look at the pod while it has a scheduling gate{{with .gates}}: {{.}}{{end}}`,
		`continues once the controller that set the gate removes it, so look at that controller`,
		`if none will, remove spec.schedulingGates with kubectl edit pod -n {{.namespace}} {{.name}}`)
	Unschedulable = define(record.ReasonUnschedulable, "Unschedulable",
		`the pod fits no node: {{.notice}}`,
		`continues once a node fits it`,
		`{{with .short}}add a node with enough free {{.}}, make room on one, or ask for less{{with $.requests}} than {{.}}{{end}}{{end}}`,
		`{{if .cordon}}uncordon a node, once its maintenance is over{{end}}`,
		`{{if .down}}mend the nodes that are down or under pressure{{end}}`,
		`{{if .taint}}remove the taint from a node, or add a toleration to `+policy+`{{end}}`,
		`{{if .labels}}give a node the labels that it selects{{with .selector}} ({{.}}){{end}}, `+
			`or correct nodeSelector or nodeAffinity in `+policy+`{{end}}`,
		`{{if .antiAffinity}}add a node{{with .apart}} with another {{.}}{{end}}, `+
			`or make the podAntiAffinity preferred instead of required{{end}}`,
		`{{if .affinity}}start the pods that its podAffinity asks for, or correct that rule{{end}}`,
		`{{if .spread}}add a node where there are fewest of these pods, or relax topologySpreadConstraints{{end}}`,
		`{{if .full}}add a node: those that would suit have no room for another pod, volume or host port{{end}}`,
		wayBack, see+`{{if or .cordon .down}}kubectl get nodes{{else}}{{.describe}}{{end}}`)
	VolumePinned = define(record.ReasonUnschedulable, "VolumePinned",
		`the node affinity of its volume{{with .volume}} {{.}}{{end}} holds pod {{.pod}} to `+place+`, `+
			`and no node there {{if .crowded}}can take it{{else}}is left{{end}}`,
		`{{if .nodes}}bring that node back, or make room on it{{else}}add a node in `+place+`, or make room there{{end}}: `+
			`capacity elsewhere does not help`,
		`if that place is gone for good, so is the data on this volume: it must come from another member, or from a backup`,
		wayBack, see+`{{with .volume}}kubectl describe pv {{.}}{{else}}{{.describe}}{{end}}`)
	NoVolumeFits = define(record.ReasonUnschedulable, "NoVolumeFits",
		`no node that suits pod {{.pod}} has a volume, or room for one, for this claim`,
		`continues once one has: add storage or a PersistentVolume{{with .class}} of the class {{.}}{{end}}`,
		wayBack, see+`{{.describe}}`)
)

// policy is where a pod's placement is set. That of a task's pod is not in the Cluster.
const policy = `{{with .worksFor}}the settings for {{.}}{{else}}the Cluster's schedulingPolicy{{end}}`

const place = `{{if .nodes}}node {{.nodes}}{{else if .zones}}zone {{.zones}}{{else}}the volume's own zone or node{{end}}`
