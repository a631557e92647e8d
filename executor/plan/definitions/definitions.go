// Package definitions gives each definition the status that says whether standalone mode can run it.
//
// It is not a supported API.
package definitions

import (
	"fmt"
	"slices"
	"strings"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/executor/plan/workload/support"
)

// writesAtOnce bounds the size of a decision. Their outcomes bring the next turn.
const writesAtOnce = 32

// Plan writes each status that is not as it should be. No Cluster waits for that.
func Plan(d *draft.Draft) {
	for _, kind := range record.JudgedKinds {
		for _, o := range d.View.All(kind) {
			if o.Terminating() || o.Typed == nil {
				continue
			}
			was, wanted := statuses(o)
			if write := draft.Status(o, was, wanted, "say whether the definition can be run"); write != nil {
				if len(d.Steps) == writesAtOnce {
					d.KeepAttempts()
					return
				}
				d.Try(write())
			}
		}
	}
}

// statuses returns the one that a definition has, and the one that it should have.
func statuses(o *record.Object) (was, wanted any) {
	switch def := o.Typed.(type) {
	case *appsv1.ComponentDefinition:
		return def.Status, verdict[appsv1.ComponentDefinition](o, support.CheckDefinition(def))
	case *appsv1.ShardingDefinition:
		return def.Status, verdict[appsv1.ShardingDefinition](o, support.CheckSharding(def))
	case *appsv1.ClusterDefinition:
		var names []string
		for _, topology := range def.Spec.Topologies {
			names = append(names, topology.Name)
		}
		status := verdict[appsv1.ClusterDefinition](o, nil)
		return def.Status, appsv1.ClusterDefinitionStatus{DefinitionStatus: status, Topologies: sortedList(names)}
	case *appsv1.ComponentVersion:
		var versions []string
		for _, release := range def.Spec.Releases {
			versions = append(versions, release.ServiceVersion)
		}
		status := verdict[appsv1.ComponentVersion](o, nil)
		return def.Status, appsv1.ComponentVersionStatus{DefinitionStatus: status, ServiceVersions: sortedList(versions)}
	}
	return nil, nil
}

// verdict is the status of a definition of the type T. A field that is in no release of the API does not count against it:
// charts are written for KubeBlocks, whose CRDs drop such a field.
func verdict[T any](o *record.Object, refusal error) appsv1.DefinitionStatus {
	status := appsv1.DefinitionStatus{ObservedGeneration: o.Generation, Phase: appsv1.Available}
	if refusal != nil {
		status.Phase, status.Message = appsv1.Unavailable, refusal.Error()
	} else if unknown, _ := layout.UnknownFields[T](o); len(unknown) > 0 {
		status.Message = fmt.Sprintf("these fields are not in the API, and have no effect: %.1000s", strings.Join(unknown, ", "))
	}
	return status
}

func sortedList(names []string) string {
	slices.Sort(names)
	return strings.Join(slices.Compact(names), ",")
}
