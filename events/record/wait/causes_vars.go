package wait

import "github.com/opslog/opslog/events/record"

// What a definition's vars wait for.
var (
	VarNeedsAddress = define(record.ReasonAddressPending, "VarNeedsAddress",
		`the Service has no {{.what}} yet, and the pods of {{.component}} need it for the var {{.var}}`,
		`continues once it has one`, see+`{{.describe}}`)
	ReferenceMissing = define(record.ReasonAddressPending, "ReferenceMissing",
		`serviceRef {{.serviceRef}} of {{.component}} needs {{.what}} in namespace {{.in}}, which does not exist`,
		`continues once it does; if the name is wrong, correct the Cluster's serviceRefs`)
)
