// Package kinds is the one table of the Kubernetes kinds that opslog watches.
//
// Informers, the start of an engine, views, dumps, doctor, uninstall and the
// chart's permissions all read it, and keep no list of their own.
//
// It is not a supported API.
package kinds

import (
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	opslogv1 "github.com/opslog/opslog/apis/opslog/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/redact"
)

// Row is all that opslog's plumbing knows of one kind.
type Row struct {
	// Kind includes the API group.
	Kind              record.Kind
	Version, Resource string
	ClusterScoped     bool

	// Labels selects the objects to watch. Fields does so too, with one watch for each entry.
	Labels string
	Fields []string
	// Workers select the Jobs and pods that may do the work of a task or an op. No object matches two selectors of a row.
	Workers []Selector

	Conversion Conversion
	// HasSecrets says that its summary function gives the Redactor values to scrub, so it must be listed early.
	HasSecrets bool

	View Placement
	// Access says in which modes the kind is watched, and what else the engine does with it.
	Access []Access
	// Finalizer is the one that the engine puts on such objects, in the modes of FinalizedIn.
	Finalizer   string
	FinalizedIn []record.Mode
}

// Selector is what one watch asks the API server for.
type Selector struct {
	Labels, Fields string
	// Workers says that it also matches strangers. Only an object whose record WorksForTask is kept.
	Workers bool
}

// Selectors returns one for each watch of the kind. A row that has only Workers watches nothing else.
func (r Row) Selectors() (selectors []Selector) {
	for _, fields := range r.Fields {
		selectors = append(selectors, Selector{Labels: r.Labels, Fields: fields})
	}
	if onlyWorkers := r.Labels == "" && len(r.Workers) > 0; len(selectors) == 0 && !onlyWorkers {
		selectors = append(selectors, Selector{Labels: r.Labels})
	}
	return append(selectors, r.Workers...)
}

// Conversion says what the log holds of an object.
type Conversion struct {
	// Full says that it is the manifest, with digests for secrets.
	Full bool
	// Summarize is set otherwise. It adds to a record that has the object's metadata.
	Summarize func(*redact.Redactor, runtime.Object, *record.Object) error
	// builtIn is the Go type of a kind that is built into Kubernetes. Any other is read as Unstructured.
	builtIn reflect.Type
}

// Placement says how objects get into the views of Clusters.
type Placement int

// The placements.
const (
	// ByLabel is in the view of the Cluster that its labels or its owner reference name.
	ByLabel Placement = iota + 1
	// ByScope is in the view of every Cluster with an unfinished op: in its namespace, or in any if it is cluster-scoped.
	ByScope
	// ByClusterReference and ByOpReference are in the view of a Cluster whose spec, or whose unfinished op, refers
	// to them. The store's loader follows those references.
	ByClusterReference
	ByOpReference
	// OwnTable is for ops and Events, which the store lists by UID.
	OwnTable
	// ByPodReference is in the view of a Cluster while it may explain why one of its pods does not run. See store/load_placement.go.
	ByPodReference
	// ByNamespace is in the view of every Cluster of its namespace, unless it names one Cluster as for ByLabel.
	ByNamespace
	// OwnView is for an OpsRollout, which has a key and a view of its own.
	OwnView
)

// Shared reports whether one object can serve many Clusters, or joins a view only while an op needs it.
func (p Placement) Shared() bool {
	return p == ByScope || p == ByClusterReference || p == ByOpReference || p == ByPodReference
}

// Access is something that the engine does with a kind in some modes.
type Access struct {
	Modes       []record.Mode
	Verbs       []string
	Subresource string
	// Watch says that the kind is watched and recorded.
	Watch bool
	// Without says what is lost if this is forbidden or the CRD is absent. If it is empty, the mode cannot run so.
	Without string
}

var byKind = func() map[record.Kind]Row {
	rows := map[record.Kind]Row{}
	for _, row := range table {
		rows[row.Kind] = row
	}
	return rows
}()

// All returns the table, which must not be changed.
func All() []Row { return table }

// Get returns the row of a kind. It is the zero Row if the kind is not recorded.
func Get(kind record.Kind) Row { return byKind[kind] }

// Find returns the row for a manifest's apiVersion and kind. In a file that was typed by
// hand, the first may be missing and the second in any letter case.
func Find(apiVersion, kind string) (Row, bool) {
	for i := range table {
		name := table[i].Kind.Name()
		if !strings.EqualFold(name, kind) {
			continue
		}
		if apiVersion == "" || record.KindOf(apiVersion, name) == table[i].Kind {
			return table[i], true
		}
	}
	return Row{}, false
}

// OfTyped returns the row for an object of a kind that is built into Kubernetes.
func OfTyped(obj runtime.Object) (Row, bool) {
	for i := range table {
		if builtIn := table[i].Conversion.builtIn; builtIn != nil && builtIn == reflect.TypeOf(obj) {
			return table[i], true
		}
	}
	return Row{}, false
}

// Watched returns the kinds that an engine watches in a mode, where it can.
func Watched(mode record.Mode) (watched []record.Kind) {
	for _, row := range table {
		if row.Watched(mode) {
			watched = append(watched, row.Kind)
		}
	}
	return watched
}

// Resource returns where the API server serves a kind. The result is empty for a kind that is not recorded.
func Resource(kind record.Kind) (gvr schema.GroupVersionResource, namespaced bool) {
	row, recorded := byKind[kind]
	return row.GVR(), recorded && !row.ClusterScoped
}

// NewTyped returns an empty object of a kind that is built into Kubernetes, or nil.
func NewTyped(kind record.Kind) runtime.Object {
	if row := byKind[kind]; row.BuiltIn() {
		return reflect.New(row.Conversion.builtIn.Elem()).Interface().(runtime.Object)
	}
	return nil
}

// GVR returns where the API server serves the kind.
func (r Row) GVR() schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: r.Kind.GroupKind().Group, Version: r.Version, Resource: r.Resource}
}

// OwnFinalizer reports whether a finalizer on such an object is one that the engine puts there.
func (r Row) OwnFinalizer(finalizer string) bool {
	return finalizer == r.Finalizer || r.Kind == record.KindOpsRequest && finalizer == opslogv1.FinalizerUnseen
}

// BuiltIn reports whether the kind is Kubernetes' own, and so has no CRD and can be read as protobuf.
func (r Row) BuiltIn() bool { return r.Conversion.builtIn != nil }

// Watched reports whether an engine watches the kind in a mode, where it can.
func (r Row) Watched(mode record.Mode) bool {
	return slices.ContainsFunc(r.Access, func(a Access) bool { return a.watches(mode) })
}

// Required reports whether a mode cannot run without watching the kind.
func (r Row) Required(mode record.Mode) bool {
	return slices.ContainsFunc(r.Access, func(a Access) bool { return a.watches(mode) && a.Without == "" })
}

func (a Access) watches(mode record.Mode) bool { return a.Watch && slices.Contains(a.Modes, mode) }
