package dryrun

import (
	"fmt"
	"testing"
	"time"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/store/fields"
	"github.com/opslog/opslog/test/model"
)

const (
	retain   = "component: {persistentVolumeClaimRetentionPolicy: {whenScaled: Retain}}"
	enable   = "expose: {switch: Enable, services: [{name: lb, serviceType: LoadBalancer, roleSelector: leader}]}"
	scaleOut = "horizontalScaling: {scaleOut: {replicaChanges: 1}}"
)

func (s *site) undo(op string) Undo {
	s.t.Helper()
	u, err := Reverse(s.t.Context(), s.Views, explain.Subject{Op: op}, UndoOptions{}, s.clock())
	s.must(err)
	return u
}

func (s *site) submitUndo(op string) {
	s.t.Helper()
	u := s.undo(op)
	if u.Refusal != "" {
		s.t.Fatal(u.Refusal)
	}
	u.Request["metadata"].(map[string]any)["name"] = "undo"
	s.must(s.World.Put("alice", u.Request))
	s.settle()
	equal(s.t, "the inverse", s.phase("undo"), string(opsv1.OpsSucceed))
}

func (s *site) cluster() *record.Object { return s.World.Get(model.Ref(record.KindCluster, "c")) }

func (s *site) pods() (all []string) {
	for _, pod := range s.World.List(record.KindPod) {
		main := pod.Pod.Containers[0]
		all = append(all, pod.Name, main.Image, main.Resources.Limits.Cpu().String())
	}
	return all
}

func TestUndoPutsEverythingBack(t *testing.T) {
	for name, c := range map[string]struct{ cluster, before, op string }{
		"vscale":        {op: vscale},
		"of a template": {cluster: "component: {instances: [{name: big}]}", op: "verticalScaling: {instances: [{name: big, limits: {cpu: 2}}]}"},
		"scale-out":     {op: scaleOut},
		"scale-in":      {cluster: retain, op: "horizontalScaling: {scaleIn: {replicaChanges: 1}}"},
		"offline":       {cluster: retain, op: "horizontalScaling: {scaleIn: {onlineInstancesToOffline: [c-db-1]}, scaleOut: {replicaChanges: 1}}"},
		"new template":  {op: "horizontalScaling: {scaleOut: {newInstances: [{name: extra, replicas: 1}]}}"},
		"more shards":   {cluster: "{shards: 1, component: {replicas: 1}}", op: "horizontalScaling: {shards: 2}"},
		"stop":          {op: "stop: []"},
		"start":         {before: "stop: []", op: "start: []"},
		"upgrade":       {op: "upgrade: {serviceVersion: 1.1.0}"},
		"switchover":    {op: "switchover: {instanceName: c-db-0}"},
		"expose":        {op: enable},
		"unexpose":      {before: enable, op: "expose: {switch: Disable, services: [{name: lb}]}"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, c.cluster)
			if c.before != "" {
				s.run("before", c.before)
			}
			cluster, pods, services := s.cluster(), s.pods(), len(s.World.List(record.KindService))
			s.run("op", c.op)
			s.submitUndo("op")
			if name != "new template" {
				equal(t, "what differs in the spec", fields.SpecChanges(cluster, s.cluster()), "[]")
			}
			equal(t, "pods", s.pods(), fmt.Sprint(pods))
			equal(t, "Services", len(s.World.List(record.KindService)), fmt.Sprint(services))
			if name == "switchover" {
				equal(t, "leader", s.World.Leader(cluster.Key(), "db"), "c-db-0")
			}
			contains(t, "a second undo", s.undo("op").Refusal, "later change conflicts")
		})
	}
}

func TestUndoOverridesAnUpgradeThatIsStuck(t *testing.T) {
	s := newSite(t, "")
	pods := s.pods()
	s.World.SetFault(model.Fault{Kind: model.CrashLoop, Image: "db:1.1.0"})
	s.run("op", "upgrade: {serviceVersion: 1.1.0}")
	p := s.undo("op").Plan
	equal(t, "aborts", p.Aborts, "[op]")
	equal(t, "steps", steps(*p), "edit c, delete c-db-2, create c-db-2")
	s.submitUndo("op")
	equal(t, "pods", s.pods(), fmt.Sprint(pods))
}

func TestUndoRefuses(t *testing.T) {
	for name, c := range map[string]struct {
		cluster, op string
		then        func(*site)
		says        string
	}{
		"a grown volume":  {op: "volumeExpansion: {volumeClaimTemplates: [{name: data, storage: 30Gi}]}", says: "cannot shrink"},
		"a deleted claim": {op: "horizontalScaling: {scaleIn: {replicaChanges: 1}}", says: "data-c-db-2 was deleted"},
		"a removed shard": {cluster: "{shards: 2, component: {replicas: 1}}", op: "horizontalScaling: {shards: 1}", says: "removed shards"},
		"an old shard":    {cluster: "{shards: 3, component: {replicas: 1}}", op: "horizontalScaling: {shards: 5}", says: "older than the op"},
		"a restart":       {op: "restart: {}", says: "no inverse"},
		"no resources":    {cluster: "component: {resources: null}", op: vscale, says: "had no resources"},
		"a failed op":     {op: "upgrade: {serviceVersion: 9.9.9}", says: "changed nothing"},
		"a pending op":    {op: "{stop: [], annotations: {opslog.io/paused: 'true'}}", says: "not changed anything yet"},
		"a later op":      {op: scaleOut, then: func(s *site) { s.run("later", scaleOut) }, says: "the op later made componentSpecs[db].replicas: 4 → 5"},
		"a later edit": {op: scaleOut, says: "an edit by bob made", then: func(s *site) {
			s.patch("bob", record.KindCluster, "c", "[{op: replace, path: /spec/componentSpecs/0/replicas, value: 6}]")
		}},
		"a queued op": {op: scaleOut, says: "the op later is unfinished", then: func(s *site) {
			s.run("later", "{"+scaleOut+", annotations: {opslog.io/paused: 'true'}}")
		}},
		"a stopped Cluster": {op: vscale, then: func(s *site) { s.run("later", "stop: []") }, says: "stopped"},
		"a deleted Cluster": {op: vscale, says: "no longer exists", then: func(s *site) {
			s.must(s.World.Delete("bob", s.cluster().Ref))
			s.must(s.Run(time.Minute))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, c.cluster)
			if s.run("op", c.op); c.then != nil {
				c.then(s)
			}
			u := s.undo("op")
			contains(t, "refusal", u.Refusal, c.says)
			equal(t, "request", u.Request, "map[]")
		})
	}
}
