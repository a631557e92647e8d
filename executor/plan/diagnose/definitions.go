package diagnose

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/layout"
)

// unusableDefinition returns the wait for a definition of a component, which may be nil, that KubeBlocks will not use as it is.
// Its controllers then try again for ever, and mostly give no Event.
func unusableDefinition(l *layout.Layout, c *layout.Component, since time.Time) []record.Wait {
	for _, o := range l.View.Definitions() {
		status, used := definitionStatus(o, c)
		// One that has no phase has not been looked at yet, or was written by hand.
		if !used || status.Phase == "" {
			continue
		}
		facts := wait.Facts{"message": status.Message}
		if status.ObservedGeneration < o.Generation {
			facts["generation"], facts["observed"] = fmt.Sprint(o.Generation), fmt.Sprint(status.ObservedGeneration)
			return []record.Wait{wait.DefinitionStale.On(o, since, facts)}
		}
		if status.Phase != appsv1.Available {
			return []record.Wait{wait.DefinitionUnavailable.On(o, since, facts)}
		}
	}
	return nil
}

// definitionStatus returns what KubeBlocks says of a definition, and whether the component uses it. A view holds all that it might.
func definitionStatus(o *record.Object, c *layout.Component) (status appsv1.DefinitionStatus, used bool) {
	switch def := o.Typed.(type) {
	case *appsv1.ClusterDefinition:
		return def.Status.DefinitionStatus, true
	case *appsv1.ComponentDefinition:
		return def.Status, c != nil && (c.Def == def || c.Spec.ComponentDef == def.Name)
	case *appsv1.ShardingDefinition:
		return def.Status, c != nil && c.ShardingDef == def
	case *appsv1.ComponentVersion:
		return def.Status.DefinitionStatus, c != nil && c.Def != nil && len(apis.RulesFor(def, c.Def.Name)) > 0
	}
	return status, false
}

// absentDefinition returns the wait for a definition that the spec calls for and that does not exist.
func absentDefinition(l *layout.Layout, c *layout.Component, since time.Time) []record.Wait {
	problem := l.Problem
	if c != nil {
		problem = cmp.Or(problem, c.Problem)
	}
	if absent, is := errors.AsType[layout.AbsentError](problem); is {
		return []record.Wait{wait.DefinitionAbsent.OnName(absent.Ref, since, nil, l.Object.Seq)}
	}
	return nil
}
