package dryrun

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/test/model"
)

const (
	vscale = `verticalScaling: {limits: {cpu: "1", memory: 1Gi}}`
	roll   = "edit c, delete c-db-2, create c-db-2, delete c-db-0, create c-db-0, switchover c-db-1, delete c-db-1, create c-db-1"
)

func TestPlanShowsTheOpAndChangesNothing(t *testing.T) {
	s := newSite(t, "")
	s.World.FailOver(model.Ref(record.KindPod, "c-db-1"))
	s.settle()
	records, happened := len(s.Log), len(s.World.Journal())

	p := s.plan(vscale)
	equal(t, "steps", steps(p), roll)
	equal(t, "leadership", p.Steps[5].Leadership, "moves from c-db-1 to c-db-0")
	equal(t, "members", p.Members, "[{db 3 2 3}]")
	contains(t, "changes", p.Changes, "componentSpecs[db].resources.limits.cpu: 500m → 1")
	equal(t, "without a history", p.Estimate, "<nil>")

	p = s.plan("horizontalScaling: {scaleIn: {replicaChanges: 2}}")
	equal(t, "claims", p.DeletedClaims, "[data-c-db-2 data-c-db-1]")
	equal(t, "members", p.Members, "[{db 3 1 1}]")
	equal(t, "records and events since", fmt.Sprint(len(s.Log)-records, len(s.World.Journal())-happened), "0 0")

	// Beside KubeBlocks the same follows from the stand-in.
	for _, mode := range []record.Mode{record.ModeObserve, record.ModeOperate} {
		s.restartIn(mode)
		p = s.plan(vscale)
		equal(t, string(mode), fmt.Sprint(p.Forecast, " ", steps(p)), "true "+roll)
	}
}

func TestPlanOfShardsBesideKubeBlocks(t *testing.T) {
	s := newSite(t, "{shards: 2, component: {replicas: 1}}")
	// Only opslog's pods have its agent.
	ours := strings.NewReplacer("delete c-s-cd8-agent, ", "", "delete c-s-cd8-0-agent-key, ", "")
	want := ours.Replace(steps(s.plan("horizontalScaling: {shards: 1}")))
	contains(t, "steps", want, "shardRemove")
	s.restartIn(record.ModeObserve)
	equal(t, "steps", steps(s.plan("horizontalScaling: {shards: 1}")), want)
}

// KubeBlocks has no guard for the last copy, so a forecast may not count on ours.
func TestAForecastNamesTheClaimsThatOnlyOpslogWouldKeep(t *testing.T) {
	s := newSite(t, "{shards: 2, component: {replicas: 1}}")
	s.patch("alice", record.KindShardingDefinition, "db-shards", "spec: {lifecycleActions: null}")
	s.settle()
	equal(t, "deleted in standalone", s.plan("horizontalScaling: {shards: 1}").DeletedClaims, "[]")
	s.restartIn(record.ModeObserve)
	equal(t, "deleted by KubeBlocks", s.plan("horizontalScaling: {shards: 1}").DeletedClaims, "[data-c-s-cd8-0]")
}

func TestPlanBesideKubeBlocksWithNoActionButTheProbe(t *testing.T) {
	s := newSite(t, "")
	s.patch("alice", record.KindComponentDefinition, "db", "spec: {lifecycleActions: {switchover: null, memberJoin: null, memberLeave: null}}")
	s.settle()
	want := steps(s.plan("restart: {}"))
	contains(t, "steps", want, "create c-db-0")
	s.restartIn(record.ModeObserve)
	equal(t, "steps", steps(s.plan("restart: {}")), want)
}

func TestPlanComesAfterTheQueue(t *testing.T) {
	s := newSite(t, "")
	s.run("first", "{horizontalScaling: {scaleOut: {replicaChanges: 1}}, annotations: {opslog.io/paused: 'true'}}")
	p := s.plan("horizontalScaling: {scaleIn: {replicaChanges: 1}}")
	equal(t, "behind, and then", fmt.Sprint(p.Behind, p.Changes, p.DeletedClaims),
		"[first] [componentSpecs[db].replicas: 4 → 3] [data-c-db-3]")
	equal(t, "a stop with force", s.plan("{stop: [], force: true}").Aborts, "[first]")
	contains(t, "a dependency", s.plan("{restart: {}, annotations: {operations.kubeblocks.io/dependent-on-successful-ops: x}}").Failure,
		"does not exist")
}

func TestPlanShowsControls(t *testing.T) {
	s := newSite(t, "")
	s.patch("alice", record.KindCluster, "c", `metadata: {annotations: {
  opslog.io/window: "Sat 02:00-06:00 Europe/Berlin", opslog.io/soak: 10m, opslog.io/require-approval: before-leader}}`)
	p := s.plan("restart: {}")
	equal(t, "steps", steps(p), "(OutsideWindow), edit c, delete c-db-2, create c-db-2, (Soaking), delete c-db-1, create c-db-1, "+
		"(Soaking), (AwaitingApproval), switchover c-db-0, delete c-db-0, create c-db-0")
	contains(t, "the window", p.Steps[0].After, "Sat 2026-01-03 02:00 +01:00")

	s.run("held", "{restart: {}, annotations: {opslog.io/ignore-window: a test}}")
	p, err := OfOp(t.Context(), s.Views, explain.Subject{Op: "held"}, s.clock())
	s.must(err)
	equal(t, "what is left", steps(p), "(AwaitingApproval), switchover c-db-0, delete c-db-0, create c-db-0")

	s.restartIn(record.ModeOperate)
	contains(t, "in operate mode, with no InstanceSet to hold", s.plan(vscale).Failure, "opslog cannot keep to the window or soak")
	s.restartIn(record.ModeObserve)
	contains(t, "in observe mode", s.plan(vscale).Warnings, "KubeBlocks' own controller ignores them")
}

func TestEstimateGoesByHistory(t *testing.T) {
	s := newSite(t, "")
	s.run("first", "{restart: {}, annotations: {opslog.io/soak: 10m}}")
	s.run("grow", "horizontalScaling: {scaleOut: {replicaChanges: 2}}")
	p := s.plan("{restart: {}, timeoutSeconds: 60}")
	contains(t, "warnings", p.Warnings, "timeoutSeconds is 60")
	began := s.World.Now()
	s.must(s.World.Put("alice", s.manifest("second", "restart: {}")))
	_, err := s.RunUntil(time.Hour, func() bool { return s.phase("second").Final() })
	s.must(err)
	if took := s.World.Now().Sub(began).Seconds(); p.Estimate == nil || p.Estimate.Seconds < took*0.95 || p.Estimate.Seconds > took*1.05 {
		t.Errorf("it took %v s, and the estimate was %+v", took, p.Estimate)
	}
}

func TestPlanWarnsOfWhatWouldFail(t *testing.T) {
	quota := func(hard string) func(*site) {
		return func(s *site) {
			s.must(s.World.Apply("alice", []byte("{kind: ResourceQuota, apiVersion: v1, metadata: {name: q}, spec: {hard: {"+hard+"}}}")))
		}
	}
	nodes := func(s *site) {
		for name, size := range map[string][2]string{"fast": {"16", "4Gi"}, "big": {"2", "64Gi"}} {
			allocatable := corev1.ResourceList{"cpu": resource.MustParse(size[0]), "memory": resource.MustParse(size[1])}
			s.Observe(&record.Object{Ref: model.Ref(record.KindNode, name), UID: name, Node: &record.Node{Allocatable: allocatable}})
		}
	}
	unsized := func(s *site) {
		s.Observe(&record.Object{Ref: model.Ref(record.KindNode, "bare"), UID: "bare", Node: &record.Node{}})
	}
	for name, c := range map[string]struct {
		cluster string
		given   func(*site)
		op      string
		failure string
	}{
		"quota on cpu":    {"", quota("limits.cpu: 2"), vscale, "exceeded quota: q"},
		"room in a quota": {"", quota("limits.cpu: 3, requests.storage: 30Gi"), vscale, ""},
		"quota on storage": {"", quota("requests.storage: 10Gi"), "volumeExpansion: {volumeClaimTemplates: [{name: data, storage: 30Gi}]}",
			"requests.storage=10Gi"},
		"a class that cannot grow": {"component: {volumeClaimTemplates: [{name: data, " +
			"spec: {storageClassName: fixed, resources: {requests: {storage: 1Gi}}}}]}", nil,
			"volumeExpansion: {volumeClaimTemplates: [{name: data, storage: 30Gi}]}", "allowVolumeExpansion"},
		"no node":         {"", nodes, "verticalScaling: {limits: {cpu: 8, memory: 8Gi}}", "fit no node"},
		"an unsized node": {"", unsized, "verticalScaling: {limits: {cpu: 8, memory: 2Gi}}", ""},
		"one node":        {"", nodes, "verticalScaling: {limits: {cpu: 8, memory: 2Gi}}", ""},
		"no version":      {"", nil, "upgrade: {serviceVersion: 9.9.9}", "offers no version"},
		"a misspelt soak": {"", nil, "{restart: {}, annotations: {opslog.io/soak: soon}}", "cannot be read"},
		"OnDelete":        {"component: {instanceUpdateStrategy: {type: OnDelete}}", nil, "restart: {}", "stuck"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, c.cluster)
			if c.given != nil {
				c.given(s)
			}
			for _, mode := range []record.Mode{record.ModeStandalone, record.ModeObserve} {
				s.settle()
				s.restartIn(mode)
				if p := s.plan(c.op); c.failure == "" {
					equal(t, string(mode), p.Failure, "")
				} else {
					contains(t, string(mode), p.Failure, c.failure)
				}
			}
		})
	}
}

func TestGitOpsPatchMakesTheOpsSpec(t *testing.T) {
	for tool, metadata := range map[string]string{
		"Argo CD": "annotations: {argocd.argoproj.io/tracking-id: x}",
		"Flux":    "labels: {kustomize.toolkit.fluxcd.io/name: x}",
	} {
		s := newSite(t, "")
		equal(t, "untracked", s.plan(vscale).GitOps, "<nil>")
		s.patch("git", record.KindCluster, "c", "metadata: {"+metadata+"}")
		p := s.plan(vscale)
		equal(t, "tool", p.GitOps.Tool, tool)
		patch, err := json.Marshal(p.GitOps.Patch)
		s.must(err)
		s.patch("git", record.KindCluster, "c", string(patch))
		s.settle()
		equal(t, "what is left to change", s.plan(vscale).Changes, "[]")
	}
}

func TestBadRequestsAreRefused(t *testing.T) {
	s := newSite(t, "")
	for body, says := range map[string]string{
		``:                       "not the JSON",
		`{"kind": "Cluster"}`:    "not the JSON",
		`{"kind": "OpsRequest"}`: "no spec.clusterName",
		`{"kind": "OpsRequest", "spec": {"clusterName": "x"}}`:                                 "no Cluster",
		`{"kind": "OpsRequest", "spec": {"clusterName": "c", "restart": 3}}`:                   "cannot be read",
		`{"kind": "OpsRequest", "metadata": {"namespace": "b"}, "spec": {"clusterName": "c"}}`: `namespace "b"`,
	} {
		_, err := OfRequest(t.Context(), s.Views, "default", []byte(body), s.clock())
		contains(t, body, err, says)
	}
	if _, err := s.tryPlan("horizontalScaling: {scaleOut: {replicaChanges: 5000}}"); !errors.Is(err, errTooLarge) {
		t.Errorf("5000 pods: %v", err)
	}
}

func TestPlanOfARunningOpWhoseClusterCannotBeRead(t *testing.T) {
	s := newSite(t, "")
	s.run("held", "{restart: {}, annotations: {opslog.io/require-approval: before-leader}}")
	equal(t, "the op", s.phase("held"), "Running")
	// From now on the Cluster is too large for the log.
	s.World.Amend = func(next *record.Object) {
		if next.Kind == record.KindCluster {
			*next = *next.Omit()
		}
	}
	s.patch("alice", record.KindCluster, "c", "spec: {terminationPolicy: DoNotTerminate}")
	p, err := OfOp(t.Context(), s.Views, explain.Subject{Op: "held"}, s.clock())
	s.must(err)
	contains(t, "failure", p.Failure, "cannot be read")
}

func TestPlanRefusesAFieldThatTheEngineWould(t *testing.T) {
	const op = `{"apiVersion": "operations.kubeblocks.io/v1alpha1", "kind": "OpsRequest",
		"spec": {"clusterName": "c", "type": "Stop", "froce": true}}`
	s := newSite(t, "")
	for _, mode := range []record.Mode{record.ModeStandalone, record.ModeOperate} {
		s.restartIn(mode)
		p, err := OfRequest(t.Context(), s.Views, "default", []byte(op), s.clock())
		s.must(err)
		contains(t, string(mode), p.Failure, "spec.froce")
	}
}
