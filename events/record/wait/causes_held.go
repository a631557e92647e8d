package wait

import "github.com/opslog/opslog/events/record"

// RollHeld is what anyone but the engine that holds a roll can say of it.
var RollHeld = define(record.ReasonControllerSilent, "RollHeld",
	`opslog has set instanceUpdateStrategy to OnDelete on component {{.component}}, in order to replace its pods itself`,
	`continues under an engine in operate mode`,
	`if none is to run again, hand the roll to KubeBlocks with opslog uninstall --mode operate --namespaces {{.namespace}}`)
