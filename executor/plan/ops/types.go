package ops

import (
	"maps"
	"slices"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

// opTypes registers the types of op. Each has a file of its own.
var opTypes = map[opsv1.OpsType]*opType{
	opsv1.TypeVerticalScaling:   &verticalScaling,
	opsv1.TypeHorizontalScaling: &horizontalScaling,
	opsv1.TypeStop:              &stop,
	opsv1.TypeStart:             &start,
	opsv1.TypeRestart:           &restart,
	opsv1.TypeUpgrade:           &upgrade,
	opsv1.TypeVolumeExpansion:   &volumeExpansion,
	opsv1.TypeSwitchover:        &switchover,
	opsv1.TypeExpose:            &expose,
	opsv1.TypeRebuildInstance:   &rebuild,
	opsv1.TypeReconfiguring:     &reconfigure,
	opsv1.TypeBackup:            &backup,
	opsv1.TypeRestore:           &restore,
	opsv1.TypeCustom:            &custom,
}

// opType is all that sets one type of op apart. Only condition, reason, componentNames and expect are required.
type opType struct {
	// condition and reason mark the start in the op's status.
	condition, reason string

	// What it is about.

	// componentNames returns the names that the request lists.
	componentNames func(*op) []string
	// everyByDefault makes an empty list mean every component.
	everyByDefault bool
	// wholeCluster is about no component in particular, and optionalComponent lets an entry leave the name empty.
	wholeCluster, optionalComponent bool
	// makesCluster needs no Cluster in order to start.
	makesCluster bool

	// When it may start.

	// ownQueue queues it behind its own type only, and not behind whatever disrupts the Cluster.
	ownQueue bool
	// unqueued neither waits for another op nor holds one up.
	unqueued bool
	// overrides reports whether it aborts an earlier op that is unfinished.
	overrides func(o, earlier *op) bool
	// phases are those of the Cluster in which it may start without force. Nil is any.
	phases []appsv1.ClusterPhase
	// repairs reports whether a request repairs what keeps the Cluster Updating, and so may start in that phase too.
	repairs func(*op) bool
	// ignoresForce keeps it in the queue and under the phase check.
	ignoresForce bool
	// needsPods refuses a stopped component, where the result could never be seen.
	needsPods bool
	// changesDefinition may start on a component that cannot be run as it is written now.
	changesDefinition bool
	// check judges the request alone. It runs while the op is queued too.
	check func(*op) error
	// validate judges it against the Cluster, when its turn has come.
	validate func(*op) error
	// needsKubeBlocks reports whether only KubeBlocks' ops controller can finish a request that it has begun.
	needsKubeBlocks func(*opsv1.OpsRequestSpec) bool

	// Whether it disrupts.

	// harmless reports whether a request takes no serving member away and moves no role. Without it, none is.
	// The layout is nil if the Cluster is not known.
	harmless func(*opsv1.OpsRequestSpec, *layout.Layout) bool
	// leaderFirst has no first half that leaves the leader serving, so any approval is needed before it starts.
	leaderFirst bool
	// rolls replaces the pods in turn, so opslog can hold it between members where KubeBlocks makes them.
	rolls bool
	// stopsPods takes away the pods that other ops need.
	stopsPods bool
	// movesMembers lets the workload planner settle the removal of a member whose pod is gone.
	movesMembers bool
	// removes reports whether the op asks for the removal of a member or, with an empty name, of the shard.
	removes func(o *op, its *layout.InstanceSet, member string) bool

	// What a dry run warns of.

	// needsRoom may ask more of the nodes than the Cluster did.
	needsRoom bool
	// survivesSync only adds an annotation, which a GitOps tool leaves alone unless the source sets it too.
	survivesSync bool
	// outline returns the steps of a request that restores members from a backup, which a dry run cannot model.
	outline func(*op) []record.Step
	// replaces names the pods that it gives up on.
	replaces func(*opsv1.OpsRequestSpec) []string

	// What it does.

	// save notes what the edit will replace.
	save func(*op)
	// prepare takes the steps that must come before the edit, and reports whether that is done.
	prepare func(*op) bool
	// edit returns what the spec still lacks, from the request and what was saved. So it is harmless to repeat.
	edit func(*op) []draft.Change
	// changes names what proceed changes in place of the spec, if the edit is no more than the marker.
	changes string
	// proceed makes a later edit of a running op, if one is due.
	proceed func(*op)
	// delegation takes the place of edit.
	delegation *delegation
	// tasks takes the place of edit and of expect.
	tasks *tasks
	// movesRoles takes the place of edit in an op that calls actions itself. It returns the role that each pod ends with.
	movesRoles func(*op) map[string]string

	// How its result is seen.

	// lacks replaces edit as the test of whether the spec can still yield the result.
	lacks func(*op) []draft.Change
	// expect returns the objects on which the result, or the way back, must be seen.
	expect func(*op) []target
	// awaitsPhase also waits for each component to be called settled.
	awaitsPhase bool
	// caveats says, in sentences, what its success does not show.
	caveats func(*op) []string

	// How it is cancelled while it runs, and undone afterwards.

	// causes reports whether its own change may be behind one of its waits, so that taking it back would help.
	causes func(o *op, w record.Wait, all []record.Wait) bool
	// leaves says, in sentences, what stays in force beside its edit if it ends now.
	leaves func(*op) []string
	// rollback returns what restores the saved spec, and whether this op can be cancelled.
	rollback func(*op) ([]draft.Change, bool)
	// checkRollback refuses a rollback that would do harm to the Cluster as it now is.
	checkRollback func(*op) error
	undo          undo
}

// Types returns every type of op in the API.
func Types() []opsv1.OpsType { return slices.Sorted(maps.Keys(opTypes)) }

// Cancellable returns the types of op that can be rolled back while they run.
func Cancellable() (types []opsv1.OpsType) {
	for _, name := range slices.Sorted(maps.Keys(opTypes)) {
		if opTypes[name].rollback != nil {
			types = append(types, name)
		}
	}
	return types
}

func always(*opsv1.OpsRequestSpec, *layout.Layout) bool { return true }

// up holds the phases of a Cluster that is neither changing nor stopped.
var up = []appsv1.ClusterPhase{appsv1.ClusterRunning, appsv1.ClusterAbnormal, appsv1.ClusterFailed}

func names[T any](entries []T, name func(T) string) []string {
	all := make([]string, len(entries))
	for i, entry := range entries {
		all[i] = name(entry)
	}
	return all
}

// find returns the first that matches, or nil.
func find[T any](all []*T, matches func(*T) bool) *T {
	if i := slices.IndexFunc(all, matches); i >= 0 {
		return all[i]
	}
	return nil
}

func listed(entries []opsv1.ComponentOps) []string {
	return names(entries, func(e opsv1.ComponentOps) string { return e.ComponentName })
}
