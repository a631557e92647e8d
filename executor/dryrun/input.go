package dryrun

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/convert"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/executor/plan/ops"
	"github.com/opslog/opslog/executor/replay"
	"github.com/opslog/opslog/store"
	"github.com/opslog/opslog/store/view"
)

// MaxRequestBytes is the size of the largest op that is planned.
const MaxRequestBytes = 1 << 20

// An input is a view in parts, with the op to plan among its objects, and all else that a plan reads from the store.
type input struct {
	// referenced is what serviceRefs select of other Clusters.
	referenced []*record.Object

	key     record.Key
	epoch   record.Epoch
	objects []*record.Object
	states  []record.OpState
	memory  record.Memory

	op      *record.Object
	spec    *opsv1.OpsRequestSpec
	profile ops.Profile
	// awaited lists the unfinished ops that it depends on, and refusal is set if one can never succeed.
	awaited []string
	refusal error
	nodes   []*record.Object
	// paces holds how long earlier ops of its type took for each of their objects.
	paces []time.Duration
}

// newOp returns a manifest as the log would hold it once submitted.
func newOp(tx *store.Tx, namespace string, manifest []byte, now time.Time) (*record.Object, error) {
	u := &unstructured.Unstructured{}
	if len(manifest) > MaxRequestBytes {
		return nil, explain.Invalid("the op is larger than the limit of 1 MiB")
	}
	if err := kjson.Unmarshal(manifest, &u.Object); err != nil || u.GetKind() != string(record.KindOpsRequest) {
		return nil, explain.Invalid("the body is not the JSON of an OpsRequest")
	}
	if own := u.GetNamespace(); own != "" && namespace != "" && own != namespace {
		return nil, explain.Invalid("the op is in namespace %q, not %q", own, namespace)
	}
	name := cmp.Or(u.GetName(), strings.TrimRight(u.GetGenerateName(), "-."), "planned")
	if problems := validation.IsDNS1123Subdomain(name); len(problems) > 0 {
		return nil, explain.Invalid("%.80q cannot name an op: %s", name, problems[0])
	}
	cluster, _, _ := unstructured.NestedString(u.Object, "spec", "clusterName")
	opType, _, _ := unstructured.NestedString(u.Object, "spec", "type")
	if namespace = cmp.Or(u.GetNamespace(), namespace); cluster == "" {
		return nil, explain.Invalid("the op has no spec.clusterName")
	}
	if !ops.ProfileOf(&opsv1.OpsRequestSpec{Type: opsv1.OpsType(opType)}).MakesCluster {
		_, key, err := explain.Subject{Namespace: namespace, Cluster: cluster}.Resolve(tx)
		if err != nil {
			return nil, err
		}
		namespace = key.Namespace
	}
	// A copy of an op that exists is a new op.
	annotations := u.GetAnnotations()
	u.Object = map[string]any{"apiVersion": u.GetAPIVersion(), "kind": u.GetKind(), "spec": u.Object["spec"]}
	u.SetAnnotations(annotations)
	u.SetName(name)
	u.SetNamespace(cmp.Or(namespace, metav1.NamespaceDefault))
	u.SetUID(plannedUID)
	u.SetResourceVersion("1")
	u.SetGeneration(1)
	u.SetCreationTimestamp(metav1.NewTime(now))
	if err := checkParameters(tx, u); err != nil {
		return nil, explain.Invalid("%s", err)
	}
	op, err := convert.New([]byte(rand.Text())).Object(u)
	if err == nil {
		err = op.Unreadable
	}
	if err != nil {
		return nil, explain.Invalid("the op cannot be read: %s", err)
	}
	return op, nil
}

const plannedUID = "planned"

func load(tx *store.Tx, op *record.Object) (*input, error) {
	v, err := tx.View(op.Key())
	if err != nil {
		return nil, err
	}
	spec := &record.As[opsv1.OpsRequest](op).Spec
	in := &input{key: v.Key, epoch: v.Epoch, memory: v.Memory, op: op, spec: spec, profile: ops.ProfileOf(spec)}
	objects, err := replay.Objects(v, tx.Record)
	if err != nil {
		return nil, err
	}
	// A Cluster that waits for its turn runs the op with the definitions that it has kept. An Upgrade is judged by the current ones.
	if v.Memory.Rollout.Is(record.RolloutWaiting, record.RolloutDeferred) && !in.profile.ChangesDefinition {
		in.add(v.Former...)
	}
	in.memory.Rollout, in.referenced = nil, v.Referenced
	in.add(slices.DeleteFunc(objects, func(o *record.Object) bool { return o.Gone || o.Kind == record.KindOpsRequest })...)
	in.add(tx.Needs(op)...)
	var last uint64
	for _, other := range v.Ops {
		finished := other.State != nil && other.State.Status.Phase.Final()
		if finished || other.Object.Gone || other.Object.Cluster != in.key.Name {
			continue
		}
		if other.Object.Name == op.Name && other.Object.UID != op.UID {
			return nil, explain.Invalid("an op %s is unfinished; opslog plan %[1]s shows what is left of it", op.Name)
		}
		if in.add(other.Object); other.State != nil {
			in.states, last = append(in.states, *other.State), max(last, other.State.Ticket)
		}
	}
	if op.UID == plannedUID {
		in.add(op)
		in.states = append(in.states, record.OpState{UID: op.UID, Name: op.Name, Ticket: last + 1})
	}
	in.loadDependencies(tx)
	return in, cmp.Or(in.loadNodes(tx), in.loadHistory(tx))
}

// add leaves out an object whose name is taken.
func (in *input) add(objects ...*record.Object) {
	taken := make(map[record.Ref]bool, len(in.objects))
	for _, o := range in.objects {
		taken[o.Ref] = true
	}
	for _, o := range objects {
		if !taken[o.Ref] {
			in.objects, taken[o.Ref] = append(in.objects, o), true
		}
	}
}

func (in *input) loadDependencies(tx *store.Tx) {
	for _, name := range view.Dependencies(in.op) {
		switch other, found := tx.OpNamed(in.key.Namespace, name); {
		case in.started(), found && other.Phase == opsv1.OpsSucceed:
		case !found:
			in.refusal = fmt.Errorf("it depends on the op %s, which does not exist", name)
		case other.Phase.Final():
			in.refusal = fmt.Errorf("it depends on the op %s, which ended %s", name, other.Phase)
		default:
			in.awaited = append(in.awaited, name)
		}
	}
}

func (in *input) loadNodes(tx *store.Tx) error {
	for _, row := range tx.Objects(record.KindNode) {
		r, err := tx.Record(row.Seq)
		if err != nil {
			return err
		}
		// A Node that does not say what it has might hold anything.
		if len(r.Object().Node.Allocatable) == 0 {
			in.nodes = nil
			return nil
		}
		in.nodes = append(in.nodes, r.Object())
	}
	return nil
}

func (in *input) started() bool { return in.begun(in.op) }

func (in *input) begun(op *record.Object) bool {
	return slices.ContainsFunc(in.states, func(state record.OpState) bool {
		return state.UID == op.UID && state.Status.Phase != "" && state.Status.Phase != opsv1.OpsPending
	})
}

// view builds what the parts make, as if each had been a record.
func (in *input) view() (*view.View, error) {
	previous := &record.Decision{Plan: record.Plan{Ops: in.states, Memory: in.memory}}
	records := []*record.Record{nil, {Seq: 1, Epoch: &in.epoch}, {Seq: 2, Decision: previous}}
	basis := record.Basis{Epoch: 1, Previous: 2, States: []uint64{2}}
	for _, o := range in.objects {
		basis.Objects, records = append(basis.Objects, uint64(len(records))), append(records, &record.Record{Observation: o})
	}
	for _, o := range in.referenced {
		basis.Referenced, records = append(basis.Referenced, uint64(len(records))), append(records, &record.Record{Observation: o})
	}
	return view.Build(in.key, basis, func(seq uint64) (*record.Record, error) { return records[seq], nil })
}

// rewritten returns a copy of a custom resource with another manifest, given as its API type.
func rewritten(o *record.Object, manifest metav1.Object) *record.Object {
	next := *o
	manifest.SetName(o.Name)
	manifest.SetNamespace(o.Namespace)
	manifest.SetUID(types.UID(o.UID))
	// A file typed by hand has no versions, and the model's writes need them.
	next.ResourceVersion = cmp.Or(o.ResourceVersion, "1")
	manifest.SetResourceVersion(next.ResourceVersion)
	next.Annotations, next.Finalizers = maps.Clone(manifest.GetAnnotations()), manifest.GetFinalizers()
	next.Manifest, _ = json.Marshal(manifest) // An API type always encodes.
	next.Parse()
	return &next
}
