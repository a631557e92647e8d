package wait

import "github.com/opslog/opslog/events/record"

// What a standalone engine lacks.
var (
	NoAgentImage = define(record.ReasonImagePull, "NoAgentImage",
		`the engine has no --agent-image, and the node has no image {{.image}} to copy opslog-agent from`,
		`build one with make image, and start the engine with --agent-image; the pod is then replaced`)
	BudgetsForbidden = define(record.ReasonUnprotected, "BudgetsForbidden",
		`the engine may not read PodDisruptionBudgets, so it makes none, and a drain can take several members at once`,
		`grant what opslog doctor lists, as helm upgrade does, and restart the engine`)
	BudgetBlocks = define(record.ReasonUnprotected, "BudgetBlocks",
		`it selects pods of {{.component}} and allows no eviction: maxUnavailable and percentages need a scale, and a Cluster has none`,
		`give it a number as minAvailable, `+orOurBudget)
	BudgetPartial = define(record.ReasonUnprotected, "BudgetPartial",
		`it takes the place of opslog's budget for {{.component}} and misses a member or a role, so a drain can take several at once`,
		`have it select all the pods, `+orOurBudget)
	BudgetTooLow = define(record.ReasonUnprotected, "BudgetTooLow",
		`it takes the place of opslog's budget for {{.component}} and has minAvailable: {{.least}}, so a drain can take several at once`,
		`raise that to {{.needed}}, `+orOurBudget)
	GuardRefused = define(record.ReasonUnprotected, "GuardRefused",
		`the API server did not accept the {{.verb}} ({{.why}}): {{.error}}`,
		mendRefusal, `is tried again until the API server accepts it`, see+seeRefuser)
)

const orOurBudget = `or let opslog keep a budget: kubectl delete pdb -n {{.namespace}} {{.name}}`
