package wait

import "github.com/opslog/opslog/events/record"

// What holds up a rebuild in place.
var (
	NoOtherCopy = define(record.ReasonQuorumInDoubt, "NoOtherCopy",
		`its volumes may hold the last good copy of the data: {{.error}}`,
		`continues once another member serves and, if there are roles, leads; until then nothing is deleted`)
	RebuildInDoubt = define(record.ReasonQuorumInDoubt, "RebuildInDoubt", inDoubt, afterDoubt)
	VolumeNotFree  = define(record.ReasonVolumePending, "VolumeNotFree",
		`its volume {{.volume}} holds the restored data, and is being reserved for the claim {{.claim}}`,
		`continues once Kubernetes' volume controller has taken that in, so check that kube-controller-manager runs`,
		see+`kubectl describe pv {{.volume}}`)
	ClaimDue = define(record.ReasonVolumePending, "ClaimDue",
		`the old claim is gone, and the new one has not been made yet`,
		`continues once it is made, with the pod {{.pod}}`)
)
