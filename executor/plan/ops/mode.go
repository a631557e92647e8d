package ops

import (
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/executor/plan/workload"
)

// mode is all that differs between observe, operate and standalone. Nothing else here asks which one it is.
type mode interface {
	traits() traits
	// opType returns how ops of a type are run, or nil if the type is not known.
	opType(opsv1.OpsType) *opType
	// workload returns the planner that makes the pods and their files. It is nil beside KubeBlocks.
	workload() *workload.Planner

	// What the maker of the pods could not run.
	checkCluster(*layout.Layout) error
	checkComponent(*layout.Component) error
	checkDefinition(layout.Resolution) error
	checkTemplate(appsv1.InstanceTemplate) error

	// memberState says whether the database counts a pod, or with an empty name the shard, as its own.
	// It is empty once nothing is left of it.
	memberState(its *layout.InstanceSet, pod string) record.Standing
	shardServes(*layout.InstanceSet) bool
	// proven reports whether a pod serves with the resources in its spec, and has done so for long enough.
	proven(its *layout.InstanceSet, pod *record.Object) bool
	hasVersion(o *op, its *layout.InstanceSet, pod *record.Object) bool
	// madeWithResources reports whether a pod was made with the spec's resources, whatever admission did to them.
	madeWithResources(its *layout.InstanceSet, pod *record.Object) (made, known bool)
	// settled reports whether a component as a whole is done with an op, beyond its targets.
	settled(*op, *layout.Component) bool
	// keptClaims names the claims that outlast the removal of a pod, or with an empty name of the shard.
	keptClaims(instanceSet, pod string) []string
	// deletesOps reports whether the Cluster is going, and it falls to us to delete its ops.
	deletesOps() bool

	// What the pods, claims and Services wait for. Requested says that a claim already asks for its new size.
	podWaits(*op, []*layout.InstanceSet) []record.Wait
	volumeWaits(its *layout.InstanceSet, requested bool) []record.Wait
	serviceWaits() []record.Wait
	// idleWaits says why no work is done on an op's targets, where nothing else does.
	idleWaits(*op, []target) []record.Wait
	// weigh returns the op's waits, less those that are not overdue yet.
	weigh(*op) []record.Wait
}

// traits say what opslog may do in a mode.
type traits struct {
	// runsOps is false where KubeBlocks' ops controller runs them, and opslog only explains.
	runsOps bool
	// sharesOps says that KubeBlocks' ops controller may have had an op before us, and may take it back at any moment.
	sharesOps bool
	// steersPods says that opslog takes each step of a roll, and so can block it part-way.
	steersPods bool
	// holdsRolls says that it can take a roll over from KubeBlocks.
	holdsRolls bool
	// guardsData says that an old member stays until a new one has the data.
	guardsData bool
	// delegates says that KubeBlocks' other controllers are there to take backups and apply parameters.
	delegates bool
}

// traitsWith adds to those of a mode what the engine's permissions allow.
func traitsWith(e record.Enforcer) traits {
	may := traitsOf(e.Mode)
	may.holdsRolls = e.HoldsRolls
	return may
}

func traitsOf(m record.Mode) traits {
	switch m {
	case record.ModeStandalone:
		return traits{runsOps: true, steersPods: true, guardsData: true}
	case record.ModeOperate:
		return traits{runsOps: true, sharesOps: true, delegates: true}
	}
	return traits{delegates: true}
}

// newMode takes a workload planner in standalone mode, unless the view has no readable Cluster. In the others it may be nil.
func newMode(d *draft.Draft, l *layout.Layout, pods *workload.Planner) mode {
	if d.Mode() == record.ModeStandalone {
		return standalone{d, l, pods}
	}
	m := kubeBlocks{d, l, traitsWith(d.View.Epoch.Enforcer())}
	if pods != nil && m.may.runsOps {
		return holding{m, pods}
	}
	return m
}
