package ops

import (
	"fmt"

	"github.com/opslog/opslog/events/record"
)

// need is an optional permission. With no verb, it is to watch the kind.
type need struct {
	verb string
	kind record.Kind
}

// checkPermitted refuses a request that would be left half done for want of a permission.
func (o *op) checkPermitted(what string, needs ...need) error {
	if !o.mode.traits().runsOps {
		return nil
	}
	const since = "which it could not when it started; see opslog doctor"
	for _, n := range needs {
		switch {
		case n.verb == "" && !o.d.View.Knows(n.kind):
			return fmt.Errorf("%s needs opslog to watch every %s, %s", what, n.kind.Name(), since)
		case o.d.View.Epoch.Forbids(n.verb, n.kind):
			return fmt.Errorf("%s needs opslog to %s a %s, %s", what, n.verb, n.kind.Name(), since)
		}
	}
	return nil
}
