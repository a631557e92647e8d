package kubeblocks

import (
	"fmt"
	"slices"
	"strings"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/model"
	"github.com/opslog/opslog/test/sandbox/node"
)

// A script is ops that run one after another on one Cluster.
type script struct {
	cluster string
	steps   []step
}

// A step makes the op of that name.
type step struct {
	name string
	run  func(e *harness.Env, name string)
	// rehearse does the same to the stand-in for the manager. It is nil if the stand-in cannot run the op.
	rehearse func(s *standIn, name string)
}

func op(name, fields string) step {
	return step{
		name,
		func(e *harness.Env, name string) { e.Request(name, db.Cluster, fields) },
		func(s *standIn, name string) { s.request(name, fields) },
	}
}

func scaling(name, fields string) step {
	return op(name, "type: HorizontalScaling, horizontalScaling: [{componentName: db, "+fields+"}]")
}

func expansion(name, size string) step {
	return op(name, "type: VolumeExpansion, volumeExpansion: [{componentName: db, volumeClaimTemplates: [{name: data, storage: "+size+"}]}]")
}

func exposure(name, to string) step {
	return op(name, "type: Expose, expose: [{componentName: db, switch: "+to+", "+
		"services: [{name: public, serviceType: LoadBalancer, roleSelector: leader}]}]")
}

// promotion hands the lead of the first set of pods to a follower.
var promotion = step{"switchover", func(e *harness.Env, name string) {
	component := e.Pods(db)[0].Labels[apis.LabelComponent]
	leader := e.Node.Leader(e.Namespace, db.Cluster, component)
	candidate := slices.DeleteFunc(e.Node.Members(e.Namespace, db.Cluster, component), func(name string) bool { return name == leader })[0]
	e.Request(name, db.Cluster, switchover(component, leader, candidate))
	e.AwaitEnd(name)
	equal(e.T, "the leader", e.Node.Leader(e.Namespace, db.Cluster, component), candidate)
}, func(s *standIn, name string) {
	component := s.List(record.KindPod)[0].Labels[apis.LabelComponent]
	leader := s.Leader(shop, component)
	followers := slices.DeleteFunc(s.Members(shop, component), func(pod string) bool { return pod == leader })
	s.request(name, switchover(component, leader, followers[0]))
}}

func switchover(component, from, to string) string {
	return fmt.Sprintf("type: Switchover, switchover: [{componentObjectName: shop-%s, instanceName: %s, candidateName: %s}]",
		component, from, to)
}

// queueing submits a scale-out while one that is ahead of it cannot finish.
var queueing = step{"queued", func(e *harness.Env, name string) {
	cure := e.Fault(node.Fault{Kind: node.Unschedulable, Name: db.Pod(3)})
	e.AwaitOp(e.Request("ahead", db.Cluster, scaleOut), opsv1.OpsRunning)
	e.AwaitOp(e.Request(name, db.Cluster, patientScaleOut), opsv1.OpsPending)
	cure()
}, func(s *standIn, name string) {
	s.SetFault(model.Fault{Kind: model.Unschedulable, Name: db.Pod(3)})
	s.request("ahead", scaleOut)
	s.request(name, patientScaleOut)
	s.ClearFaults("", "")
}}

// patientScaleOut waits for the Cluster's phase, which the op ahead does not.
const patientScaleOut = scaleOut + ", preConditionDeadlineSeconds: 300"

// cancellation cancels a scale-out whose pod cannot be scheduled.
var cancellation = step{"cancel", func(e *harness.Env, name string) {
	cure := e.Fault(node.Fault{Kind: node.Unschedulable, Name: db.Pod(3)})
	e.AwaitOp(e.Request(name, db.Cluster, scaleOut), opsv1.OpsRunning)
	e.AwaitObject("Pod", db.Pod(3))
	e.Opslog("cluster", "cancel-ops", name, "--auto-approve")
	e.AwaitEnd(name)
	cure()
}, func(s *standIn, name string) {
	s.SetFault(model.Fault{Kind: model.Unschedulable, Name: db.Pod(3)})
	s.request(name, scaleOut)
	s.must(s.Patch(user, model.Ref(record.KindOpsRequest, name), []byte(`{"spec": {"cancel": true}}`)))
	s.rest()
	s.ClearFaults("", "")
}}

var replacement = step{"rebuild", func(e *harness.Env, name string) {
	e.Request(name, db.Cluster, "type: RebuildInstance, force: true, "+
		"rebuildFrom: [{componentName: db, inPlace: false, instances: [{name: shop-db-1}]}]")
}, nil}

var (
	upgrade = op("upgrade", "type: Upgrade, upgrade: {components: [{componentName: db, serviceVersion: 1.1.0}]}")
	stop    = op("stop", "type: Stop")
	start   = op("start", "type: Start")
)

var sharded = "shardings: [{name: db, shards: 2, template: " + strings.Replace(component, "replicas: 3", "replicas: 2", 1) + "}]"

var scripts = map[string]script{
	"resources": {plain, []step{op("vscale", vscale), op("same-vscale", vscale), promotion}},
	"rolls":     {plain, []step{op("restart", restart), upgrade}},
	"queue":     {plain, []step{queueing}},
	"members": {plain, []step{
		cancellation,
		scaling("in", "scaleIn: {replicaChanges: 1}"),
		scaling("out", "scaleOut: {replicaChanges: 2}"),
	}},
	"instances": {plain, []step{
		scaling("offline", "scaleIn: {onlineInstancesToOffline: [shop-db-1]}"),
		scaling("online", "scaleOut: {offlineInstancesToOnline: [shop-db-1]}"),
		replacement,
	}},
	"service": {plain, []step{stop, start, expansion("expand", "2Gi"), exposure("expose", "Enable"), exposure("hide", "Disable")}},
	"templates": {strings.Replace(plain, "replicas: 3,", "replicas: 3, instances: [{name: big, replicas: 1}],", 1), []step{
		op("vscale", "type: VerticalScaling, verticalScaling: [{componentName: db, "+
			"instances: [{name: big, requests: {cpu: 1, memory: 2Gi}, limits: {cpu: 1, memory: 2Gi}}]}]"),
		scaling("out", "scaleOut: {instances: [{name: big, replicaChanges: 1}]}"),
		// Without the empty map, KubeBlocks adds one in its first write, which its own CRD then refuses.
		scaling("new", "scaleOut: {newInstances: [{name: spare, replicas: 1, ordinals: {}}]}"),
	}},
	"shard-rolls":   {sharded, []step{op("vscale", vscale), promotion, op("restart", restart), upgrade}},
	"shard-members": {sharded, []step{scaling("add", "shards: 3"), scaling("remove", "shards: 2"), op("out", scaleOut)}},
	"shard-service": {sharded, []step{expansion("expand", "2Gi"), stop, start}},
	"refusals": {plain, []step{
		op("no-component", strings.Replace(restart, "db", "cache", 1)),
		op("above-limit", "type: VerticalScaling, verticalScaling: [{componentName: db, requests: {cpu: 2}, limits: {cpu: 1}}]"),
		scaling("below-zero", "scaleIn: {replicaChanges: 4}"),
		scaling("no-pod", "scaleIn: {onlineInstancesToOffline: [shop-db-7]}"),
		expansion("shrink", "500Mi"),
		op("no-candidate", "type: Switchover, switchover: [{componentName: db, instanceName: shop-db-0, candidateName: shop-db-7}]"),
		stop, op("while-stopped", vscale),
	}},
}
