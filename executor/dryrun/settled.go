package dryrun

import (
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/opslog/opslog/events/record"
)

// KeepsSpec reports whether an op can work, and would leave the Cluster's spec as it is.
func (s *Snapshot) KeepsSpec(op *record.Object) bool {
	after, _, err := s.run(op)
	return err == nil && equality.Semantic.DeepEqual(after.Cluster.Spec, s.Cluster.Spec)
}
