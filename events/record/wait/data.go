package wait

import "github.com/opslog/opslog/events/record"

const seeLoader = see + `kubectl logs -n {{.namespace}} {{.name}} -c kbagent-worker`

// The causes for which a new member has yet to get its data.
var (
	NoDataSource = define(record.ReasonActionDue, "NoDataSource",
		`the new member needs a copy of the data, and no member that the action dataDump selects is serving`,
		`continues once one serves`)
	DataLoading = define(record.ReasonInProgress, "DataLoading",
		`the new member is being loaded: {{.progress}}`,
		`continues once dataDump and dataLoad have both ended`, seeLoader)
	DataLoadFails = define(record.ReasonTaskFailing, "DataLoadFails",
		`the new member could not be loaded: {{.error}}`,
		`it is tried again, at least every five minutes; if what a try left on the volume is in the way, scale in and then out again`,
		seeLoader)
)
