package dump

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/json"
	"github.com/opslog/opslog/events/record"
)

// The planner knows KubeBlocks 1.0 and 1.1. What pods, claims and Events show is the same in other releases, so the objects of
// those are put in 1.0's terms. A Cluster for which that would give a wrong answer is left out.

// oldAPI is that of Clusters, ops and definitions up to KubeBlocks 0.9.
const oldAPI = "apps.kubeblocks.io/v1alpha1"

var (
	release12 = version.MajorMinor(1, 2)
	// toolsImage is in most pods, and is tagged with the release that made them.
	toolsImage = regexp.MustCompile(`(?:^|/)kubeblocks-tools:v?(\d+\.\d+\.\d+)`)
)

// LeftOut is a Cluster that opslog would misread.
type LeftOut struct {
	Cluster record.Key
	Ops     []string
	// Why names the release of KubeBlocks, or the value that cannot be read.
	Why error
}

// Adapt puts the objects of other releases of KubeBlocks in the terms of 1.0, in place. It fails if no Cluster is left.
func (t *Recording) Adapt() error { return t.adapt(map[record.Key]error{}) }

// adapt is given the Clusters that are to be left out already, and adds to them.
func (t *Recording) adapt(misread map[record.Key]error) error {
	a := adapter{release: t.laterRelease(), old: sets.New[record.Key](), misread: misread}
	for _, e := range t.Entries {
		a.adapt(e.Object)
	}
	for _, e := range t.Entries {
		// On 0.9's InstanceSets this is the generation of the Cluster, not of the Component.
		if o := e.Object; o.Kind == record.KindInstanceSet && a.old.Has(o.Key()) {
			o.Workload.ParentGeneration = 0
		}
	}
	t.dropOldDefinitions(a.oldDefinitions)
	if err := t.leaveOut(a.misread); err != nil {
		return err
	}
	if old := slices.SortedFunc(maps.Keys(a.old.Difference(sets.KeySet(a.misread))), byKey); len(old) > 0 {
		t.Notes = append(t.Notes, fmt.Sprintf("KubeBlocks 0.9 or earlier runs %.300s. opslog reads the pods, claims and Events, "+
			"and follows only the VerticalScaling and VolumeExpansion ops, of that release.", strings.Trim(fmt.Sprint(old), "[]")))
		if !a.oldOps {
			t.Notes = append(t.Notes, "None of that release's ops is here; kubectl get opsrequests.apps.kubeblocks.io lists them.")
		}
	}
	if a.release != nil {
		t.Notes = append(t.Notes, fmt.Sprintf("This is from KubeBlocks %s. opslog has been run only with 1.0 and 1.1.", a.release))
	}
	return nil
}

func byKey(a, b record.Key) int { return cmp.Compare(a.String(), b.String()) }

// laterRelease returns the latest release after 1.1 that the source shows, or nil.
func (t *Recording) laterRelease() (latest *version.Version) {
	shown := []string{t.release}
	for _, e := range t.Entries {
		if e.Object.Pod == nil {
			continue
		}
		for _, c := range e.Object.Pod.Containers {
			if m := toolsImage.FindStringSubmatch(c.Image); m != nil {
				shown = append(shown, m[1])
			}
		}
	}
	for _, text := range shown {
		if v, err := version.ParseGeneric(text); err == nil && v.AtLeast(cmp.Or(latest, release12)) {
			latest = v
		}
	}
	return latest
}

type adapter struct {
	release *version.Version
	// old holds the Clusters of 0.9.
	old            sets.Set[record.Key]
	oldOps         bool
	oldDefinitions []*record.Object
	misread        map[record.Key]error
}

func (a *adapter) adapt(o *record.Object) {
	u := &unstructured.Unstructured{}
	if kjson.Unmarshal(o.Manifest, &u.Object) != nil {
		return
	}
	spec, _ := u.Object["spec"].(fields)
	oldForm, ownerAPI := u.GetAPIVersion() == oldAPI, o.Annotations[apis.AnnotationAPIVersion]
	switch isCluster, isOp := o.Kind == record.KindCluster, o.Kind == record.KindOpsRequest; {
	case spec == nil:
		return
	case isCluster && oldForm && ownerAPI == appsv1.GroupVersion.String():
		a.misread[o.Key()] = errors.New("is of KubeBlocks 1.0 or later, and was read through the API of 0.9, which lacks fields")
		return
	// While both releases are installed, 0.9's Clusters are served as v1 too.
	case isCluster && (oldForm || ownerAPI == oldAPI):
		a.old.Insert(o.Key())
		if adaptOldCluster(spec); spec["componentSpecs"] == nil && spec["shardings"] == nil {
			a.misread[o.Key()] = errors.New("is of KubeBlocks 0.9 or earlier, and does not list its components")
		}
	case isOp && oldForm:
		adaptOldOp(o, spec)
		a.old.Insert(o.Key())
		a.oldOps = true
	case isOp && a.delegatesOtherwise(spec):
		unfollow(spec, "1.2")
	default:
		if oldForm {
			a.oldDefinitions = append(a.oldDefinitions, o)
		}
		return
	}
	o.Manifest, _ = json.Marshal(u.Object) // It is made of JSON.
	if o.Parse(); o.Kind == record.KindCluster && o.Unreadable != nil {
		a.misread[o.Key()] = fmt.Errorf("is of KubeBlocks 0.9 or earlier, and cannot be read (%w)", o.Unreadable)
	}
}

// delegatesOtherwise reports whether an op is one that 1.2 runs through other objects than 1.0 does.
func (a *adapter) delegatesOtherwise(spec fields) bool {
	changed := spec["type"] == string(opsv1.TypeReconfiguring) || spec["type"] == string(opsv1.TypeRestore)
	return changed && a.release != nil
}

// unfollow gives an op a type that the planner does not know. That then tells what the pods show, and presumes nothing of the op.
func unfollow(spec fields, release string) {
	spec["type"] = fmt.Sprintf("%v (%s)", spec["type"], release)
}

func adaptOldCluster(spec fields) {
	if shardings := spec["shardingSpecs"]; shardings != nil {
		spec["shardings"] = shardings
	}
	// These would be resolved against the definitions of 1.0.
	for _, field := range []string{"shardingSpecs", "clusterDef", "topology"} {
		delete(spec, field)
	}
}

func adaptOldOp(o *record.Object, spec fields) {
	if name, _ := spec["clusterRef"].(string); o.Cluster == "" {
		o.Cluster, spec["clusterName"] = name, name
	}
	delete(spec, "clusterRef")
	// The other types made other edits. A Restart, for one, stamped the InstanceSet and not the Cluster.
	sameEdit := spec["type"] == string(opsv1.TypeVerticalScaling) || spec["type"] == string(opsv1.TypeVolumeExpansion)
	if unknown, _ := apis.UnknownFields[opsv1.OpsRequestSpec](spec); !sameEdit || len(unknown) > 0 {
		unfollow(spec, "0.9")
	}
}

// dropOldDefinitions makes their kinds unknown, so that no definition is taken to be missing.
func (t *Recording) dropOldDefinitions(definitions []*record.Object) {
	for _, o := range definitions {
		if slices.Contains(t.Kinds, o.Kind) {
			t.Kinds = slices.DeleteFunc(t.Kinds, func(kind record.Kind) bool { return kind == o.Kind })
			t.drop(func(other *record.Object) bool { return other.Kind == o.Kind })
		}
	}
}

func (t *Recording) leaveOut(misread map[record.Key]error) error {
	ops, othersRemain := map[record.Key][]string{}, false
	t.drop(func(o *record.Object) bool {
		isOp, out := o.Kind == record.KindOpsRequest, misread[o.Key()] != nil
		if isOp && out {
			ops[o.Key()] = append(ops[o.Key()], o.Name)
		} else if isOp || o.Kind == record.KindCluster {
			othersRemain = othersRemain || !out
		}
		return out
	})
	for _, key := range slices.SortedFunc(maps.Keys(misread), byKey) {
		why := fmt.Errorf("opslog cannot explain Cluster %s: it %w", key, misread[key])
		if !othersRemain {
			return why
		}
		t.LeftOut, t.Notes = append(t.LeftOut, LeftOut{key, ops[key], why}), append(t.Notes, why.Error()+".")
	}
	return nil
}

// drop removes entries, and keeps Listed true.
func (t *Recording) drop(unwanted func(*record.Object) bool) {
	entries, listed := t.Entries, t.Listed
	t.Entries = nil
	for i, e := range entries {
		if !unwanted(e.Object) {
			t.Entries = append(t.Entries, e)
		} else if i < listed {
			t.Listed--
		}
	}
}
