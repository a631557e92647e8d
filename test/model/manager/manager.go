// Package manager stands in for KubeBlocks' manager on the model of Kubernetes: its
// Cluster, Component, InstanceSet and Event controllers, and its ops controller.
//
// It follows the behaviour of v1.0.2, quirks included, and uses none of opslog's planners,
// so that the two can disagree. test/kubeblocks compares it with the real manager.
// It is not a supported API.
package manager

import (
	"bytes"
	"cmp"
	"errors"
	"reflect"
	"slices"
	"strconv"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/json"
	"github.com/opslog/opslog/events/record"
	core "github.com/opslog/opslog/executor/model"
	"github.com/opslog/opslog/test/model"
)

// Latency runs from a change to the pass that reacts to it.
const Latency = 100 * time.Millisecond

type fields = map[string]any

// Manager runs every controller once in a pass, and makes a pass after every change.
// The faults model.ManagerDown and model.ControllerError make it misbehave.
type Manager struct {
	world      *model.World
	operations bool
	// components holds the content of the Components and InstanceSets, of which the World has only summaries.
	components []*component
	// seen is the World's count of changes when the last pass began.
	seen int
	// due is when the next pass is, and alarm the first deadline that the last one met.
	due, alarm time.Time
}

// Start runs a manager in a World, with its ops controller on or off.
func Start(w *model.World, operations bool) *Manager {
	m := &Manager{world: w}
	w.Manager = m.run
	m.SetOperations(operations)
	return m
}

// SetOperations is a restart with another value of --operations.
func (m *Manager) SetOperations(on bool) {
	m.operations = on
	m.requeue()
	m.world.Settle()
}

// Uninstall ends the manager for good, and leaves what it made.
func (m *Manager) Uninstall() { m.world.Manager = nil }

// requeue asks for a pass although the World shows no change.
func (m *Manager) requeue() { m.seen = -1 }

func (m *Manager) run() {
	if m.alarmRings() {
		m.requeue()
	}
	if m.seen != m.world.Changes && m.world.Elapsed(&m.due, Latency) {
		m.seen, m.due, m.alarm = m.world.Changes, time.Time{}, time.Time{}
		m.pass()
		m.run()
	}
}

func (m *Manager) alarmRings() bool { return !m.alarm.IsZero() && m.world.Elapsed(&m.alarm, 0) }

// reached reports whether a time has come, and otherwise sees to a pass then.
func (m *Manager) reached(t time.Time) bool {
	if m.world.Now().Before(t) {
		m.alarm = core.Sooner(m.alarm, t)
		return false
	}
	return true
}

// pass goes from the pods upward, so a spec takes one pass for each controller on its way down.
func (m *Manager) pass() {
	for _, pod := range m.world.List(record.KindPod) {
		if m.world.Fault(model.ManagerDown, pod) == nil {
			m.labelRole(pod)
		}
	}
	for _, c := range slices.Clone(m.components) {
		if c.set != nil {
			reconcileSet := func(*record.Object) error { return errors.Join(m.forgetNodes(c), m.reconcileSet(c)) }
			m.reconcile(c.ref(record.KindInstanceSet), "FailedReconcile", reconcileSet)
		}
		m.reconcile(c.ref(record.KindComponent), "Warning", func(*record.Object) error { return m.reconcileComponent(c) })
	}
	for _, restore := range m.world.List(record.KindRestore) {
		m.reconcile(restore.Ref, "RestoreFailed", m.reconcileRestore)
	}
	for _, cluster := range m.world.List(record.KindCluster) {
		m.reconcile(cluster.Ref, "Warning", m.reconcileCluster)
	}
	if m.operations {
		ops := m.world.List(record.KindOpsRequest)
		slices.SortFunc(ops, func(a, b *record.Object) int { return cmp.Compare(a.UID, b.UID) })
		for _, op := range ops {
			m.reconcile(op.Ref, "DoActionFailed", m.reconcileOp)
		}
	}
}

// errRequeue ends a pass as a failed lifecycle action does: it is tried again, and no Event tells of it.
var errRequeue = errors.New("try again")

// reconcile runs one controller on one object, and reports its error in a Warning Event.
func (m *Manager) reconcile(ref record.Ref, reason string, controller func(*record.Object) error) {
	o := m.world.Get(ref)
	if o == nil || o.Unreadable != nil || m.world.Fault(model.ManagerDown, o) != nil {
		return
	}
	var err error
	if f := m.world.Fault(model.ControllerError, o); f != nil {
		err = errors.New(cmp.Or(f.Message, "the controller met an error"))
	} else {
		err = controller(o)
	}
	if err != nil && !errors.Is(err, errRequeue) {
		m.world.Warning(o, m.world.Now(), reason, err.Error())
	}
}

// labelRole plays the Event controller: the latest report of a pod's role becomes its label.
func (m *Manager) labelRole(pod *record.Object) {
	for _, e := range m.world.Events(pod) {
		labelled, _ := strconv.ParseInt(pod.Annotations[apis.AnnotationRoleVersion], 10, 64) // None is 0.
		if e.Event.Role == nil || e.Event.Last.UnixMicro() <= labelled {
			continue
		}
		var role any
		if *e.Event.Role != "" {
			role = *e.Event.Role
		}
		version := strconv.FormatInt(e.Event.Last.UnixMicro(), 10)
		// A refusal is tried again at the next pass.
		_ = m.patchMetadata(pod, fields{"labels": fields{apis.LabelRole: role}, "annotations": fields{apis.AnnotationRoleVersion: version}})
		pod = m.world.Get(pod.Ref)
	}
}

// read returns a custom resource with its secrets, or nil. It must not be changed.
func read[T any](m *Manager, ref record.Ref) *T {
	typed := record.As[T](m.world.Get(ref))
	if typed == nil || !bytes.Contains(m.world.Get(ref).Manifest, []byte(record.DigestPrefix)) {
		return typed
	}
	content, _ := m.world.Stored(ref)
	if typed = new(T); runtime.DefaultUnstructuredConverter.FromUnstructured(content, typed) != nil {
		return nil
	}
	return typed
}

// encode is for maps, slices and API types, which cannot fail.
func encode(value any) []byte {
	raw, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return raw
}

func same(a, b any) bool { return bytes.Equal(encode(a), encode(b)) }

func (m *Manager) send(verb record.Verb, target record.Ref, body any) error {
	_, err := m.world.Send(model.ManagerWriter, record.Step{Verb: verb, Target: target, Body: encode(body)})
	return err
}

func (m *Manager) delete(objects ...*record.Object) (err error) {
	for _, o := range objects {
		if err == nil && !o.Terminating() {
			err = m.send(record.VerbDelete, o.Ref, nil)
		}
	}
	return err
}

func (m *Manager) patchMetadata(o *record.Object, metadata fields) error {
	return m.send(record.VerbPatch, o.Ref, fields{"metadata": metadata})
}

func (m *Manager) addFinalizer(o *record.Object, name string) error {
	if o.Terminating() || slices.Contains(o.Finalizers, name) {
		return nil
	}
	return m.patchMetadata(o, fields{"finalizers": append(slices.Clone(o.Finalizers), name)})
}

func (m *Manager) removeFinalizer(o *record.Object, name string) error {
	return m.patchMetadata(o, fields{"finalizers": slices.DeleteFunc(slices.Clone(o.Finalizers), func(f string) bool { return f == name })})
}

func (m *Manager) writeSpec(ref record.Ref, before, after any) error {
	if same(before, after) {
		return nil
	}
	return m.send(record.VerbEdit, ref, []fields{{"op": "replace", "path": "/spec", "value": after}})
}

func (m *Manager) writeStatus(ref record.Ref, before, after any) error {
	was, is := encode(before), encode(after)
	if bytes.Equal(was, is) {
		return nil
	}
	patch, err := jsonpatch.CreateMergePatch(was, is)
	if err != nil {
		return err
	}
	return m.send(record.VerbStatus, ref, fields{"status": json.RawMessage(patch)})
}

// publish shows the World a Component or an InstanceSet as it now is.
func (m *Manager) publish(c *component, kind record.Kind, generation int64, summary record.Workload) {
	next := record.Object{Ref: c.ref(kind), Cluster: c.cluster.Name, Labels: c.labels()}
	if o := m.world.Get(next.Ref); o != nil {
		if o.Generation == generation && reflect.DeepEqual(*o.Workload, summary) {
			return
		}
		next = *o
	}
	next.Generation, next.Workload = generation, &summary
	if c.deleting && kind == record.KindComponent && !next.Terminating() {
		next.Deleting = m.now().Time
	}
	m.world.Set(next)
}

// now is the time as a status holds it.
func (m *Manager) now() *metav1.Time { return &metav1.Time{Time: m.world.Now().Truncate(time.Second)} }

// owned returns a Cluster's objects of a kind that have a label.
func (m *Manager) owned(cluster record.Ref, kind record.Kind, label, value string) []*record.Object {
	return slices.DeleteFunc(m.world.List(kind), func(o *record.Object) bool {
		return o.Namespace != cluster.Namespace || o.Cluster != cluster.Name || o.Labels[label] != value
	})
}

func sibling(of record.Ref, kind record.Kind, name string) record.Ref {
	return record.Ref{Kind: kind, Namespace: of.Namespace, Name: name}
}
