package simulation

import (
	"errors"
	"fmt"
	"reflect"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/json"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/test/model"
	"github.com/opslog/opslog/test/model/manager"
	"github.com/opslog/opslog/test/scenarios/standard"
)

type fields = standard.Fields

const (
	clusterName = "c"
	user        = "kubectl"
)

var (
	clusterRef = model.Ref(record.KindCluster, clusterName)
	clusterKey = record.Key{Namespace: model.Namespace, Name: clusterName}
)

// shape says how a Cluster differs from the standard one. A field is simplest at its zero value.
type shape struct {
	Replicas int `json:",omitempty"`
	// Template gives one pod an instance template: "plain", "range", "discrete" or "sized".
	Template string `json:",omitempty"`
	// Offline takes the second ordinal out.
	Offline bool `json:",omitempty"`
	Shards  int  `json:",omitempty"`
	// Proxy adds a component with no roles and no claims.
	Proxy bool `json:",omitempty"`

	Strategy       appsv1.UpdateStrategy `json:",omitempty"`
	MaxUnavailable string                `json:",omitempty"`
	OnDelete       bool                  `json:",omitempty"`
	InPlace        bool                  `json:",omitempty"`
	Retain         bool                  `json:",omitempty"`
	ParallelPods   bool                  `json:",omitempty"`
	MinReady       bool                  `json:",omitempty"`
	// Actions is "none" for a database that needs no joining, and "any" for one where any pod can do it.
	Actions string `json:",omitempty"`
	// Hooks gives it a postProvision and a preTerminate action, in one of the ways in hooks.go.
	Hooks string `json:",omitempty"`
}

func generateShape(d dice) shape {
	s := shape{
		Replicas: pick(d, 1, 2, 2, 2, 3, 3, 3, 3, 4, 5), Template: pick(d, "", "", "", "", "plain", "range", "discrete", "sized"),
		Offline: d.oneIn(5), Proxy: d.oneIn(6), OnDelete: d.oneIn(20), InPlace: d.oneIn(3), Retain: d.oneIn(4), ParallelPods: d.oneIn(3),
		Strategy:       pick(d, "", "", appsv1.UpdateSerial, appsv1.UpdateBestEffortParallel, appsv1.UpdateParallel),
		MaxUnavailable: pick(d, "", "", "1", "2", "50%"), Actions: pick(d, "", "", "any", "none"),
	}
	if d.oneIn(6) {
		s.Shards, s.Replicas, s.Offline = pick(d, 1, 2, 2, 3), pick(d, 1, 2), false
	}
	s.MinReady = d.oneIn(4)
	if s.Hooks = pick(d, "", "", "", "", hooksInOnePod, hooksInEveryPod); s.Shards > 0 && d.oneIn(3) {
		s.Hooks = hooksMoveData
	}
	return s
}

func (s shape) String() string { return string(encode(s)) }

func (s shape) simpler() (all []shape) {
	for i := range reflect.TypeFor[shape]().NumField() {
		next := s
		if field := reflect.ValueOf(&next).Elem().Field(i); field.CanInt() {
			field.SetInt(max(0, field.Int()-1))
		} else {
			field.SetZero()
		}
		if next != s && next.Replicas > 0 {
			all = append(all, next)
		}
	}
	return all
}

func (s shape) cluster() (fields, error) {
	db, update := fields{"replicas": s.Replicas}, fields{}
	template := fields{"name": "t", "replicas": 1}
	switch s.Template {
	case "range":
		template["ordinals"] = fields{"ranges": []fields{{"start": 10, "end": 12}}}
	case "discrete":
		template["ordinals"] = fields{"discrete": []int{7, 3}}
	case "sized":
		template["resources"] = resources("300m")
		template["volumeClaimTemplates"] = []fields{{"name": "data", "spec": fields{"resources": fields{"requests": fields{"storage": "25Gi"}}}}}
	}
	if s.Template != "" {
		db["instances"] = []fields{template}
	}
	if s.Offline {
		db["offlineInstances"] = []string{clusterName + "-db-1"}
	}
	if s.MaxUnavailable != "" {
		update["rollingUpdate"] = fields{"maxUnavailable": intstr.Parse(s.MaxUnavailable)}
	}
	if s.OnDelete {
		update = fields{"type": appsv1.StrategyOnDelete}
	}
	if len(update) > 0 {
		db["instanceUpdateStrategy"] = update
	}
	if s.InPlace {
		db["podUpdatePolicy"] = appsv1.PreferInPlace
	}
	if s.Retain {
		db["persistentVolumeClaimRetentionPolicy"] = fields{"whenScaled": appsv1.RetentionRetain, "whenDeleted": appsv1.RetentionRetain}
	}
	changes := standard.Changes{Component: db, Shards: s.Shards}
	if s.Proxy {
		changes.Also = []any{fields{"name": "proxy", "componentDef": "proxy", "serviceVersion": "1.0.0", "replicas": 2}}
	}
	return standard.Cluster(clusterName, changes)
}

func (s shape) definition() fields {
	spec := fields{}
	if s.Strategy != "" {
		spec["updateStrategy"] = s.Strategy
	}
	if s.MinReady {
		spec["minReadySeconds"] = 10
	}
	if s.ParallelPods {
		spec["podManagementPolicy"] = appsv1.PodsParallel
	}
	switch anywhere := (fields{"targetPodSelector": appsv1.TargetAny}); s.Actions {
	case "none":
		spec["lifecycleActions"] = fields{"memberJoin": nil, "memberLeave": nil}
	case "any":
		spec["lifecycleActions"] = fields{"memberJoin": anywhere, "memberLeave": anywhere}
	}
	return fields{"spec": spec}
}

func resources(cpu string) fields {
	return fields{"requests": fields{"cpu": cpu, "memory": "512Mi"}, "limits": fields{"cpu": cpu, "memory": "512Mi"}}
}

// create returns an engine that has yet to see the Cluster.
func (s shape) create() (*model.Engine, error) {
	w := model.New(model.Options{})
	cluster, err := s.cluster()
	return model.NewEngine(w), errors.Join(err, w.Apply(user, standard.Definitions),
		w.Patch(user, model.Ref(record.KindComponentDefinition, "db"), encode(s.definition())), s.applyHooks(w), w.Put(user, cluster))
}

// clusterCache keeps the last settled Cluster. Its objects are shared between runs, so it serves one goroutine.
type clusterCache struct {
	shape   shape
	settled *model.Engine
}

func (cache *clusterCache) engine(s script) (_ *model.Engine, err error) {
	if s.mode != record.ModeStandalone {
		return s.besideKubeBlocks()
	}
	if s.fresh {
		return s.shape.create()
	}
	if cache.settled == nil || cache.shape != s.shape {
		cache.shape = s.shape
		if cache.settled, err = s.shape.settle(); err != nil {
			return nil, err
		}
	}
	v, err := cache.settled.Views.View(clusterKey)
	if err != nil {
		return nil, err
	}
	return model.FromView(v, model.Options{Start: cache.settled.World.Now().Add(time.Minute)})
}

// besideKubeBlocks returns an engine that has yet to start, on a Cluster that the manager makes.
func (s script) besideKubeBlocks() (*model.Engine, error) {
	e, err := s.shape.create()
	e.SetMode(s.mode)
	if manager.Start(e.World, s.mode == record.ModeObserve); !s.fresh {
		e.World.Advance(e.World.Now().Add(3 * time.Minute))
	}
	return e, err
}

func (s shape) settle() (*model.Engine, error) {
	e, err := s.create()
	if err != nil {
		return nil, err
	}
	if quiet, err := e.Settle(time.Hour); err != nil || !quiet {
		return nil, errors.Join(err, fmt.Errorf("the Cluster %s does not settle", s))
	}
	return e, nil
}

// encode is for maps, slices and API types, which cannot fail.
func encode(value any) []byte {
	raw, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return raw
}
