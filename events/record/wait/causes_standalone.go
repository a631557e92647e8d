package wait

import "github.com/opslog/opslog/events/record"

// What a standalone engine lacks.
var (
	NoAgentImage = define(record.ReasonImagePull, "NoAgentImage",
		`the engine has no --agent-image, and the node has no image {{.image}} to copy opslog-agent from`,
		`build one with make image, and start the engine with --agent-image; the pod is then replaced`)
)
