package node

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/yaml"
)

// Faults live in one ConfigMap, so that Go, the command line and kubectl share
// them. A key is KIND.NAMESPACE.NAME; its value is empty, or the optional fields
// of a Fault in YAML.
const (
	FaultNamespace = metav1.NamespaceSystem
	FaultConfigMap = "sandbox-faults"
)

// A FaultKind is a way for a pod, claim or Service to go wrong.
type FaultKind string

// The kinds of fault. FaultKinds describes each.
const (
	Unschedulable    FaultKind = "unschedulable"
	ImagePull        FaultKind = "image-pull"
	MissingSecret    FaultKind = "missing-secret"
	Evicted          FaultKind = "evicted"
	CrashLoop        FaultKind = "crash-loop"
	OutOfMemory      FaultKind = "out-of-memory"
	NodeLost         FaultKind = "node-lost"
	NeverReady       FaultKind = "never-ready"
	NoRole           FaultKind = "no-role"
	StuckTerminating FaultKind = "stuck-terminating"
	ActionFails      FaultKind = "action-fails"
	ActionHangs      FaultKind = "action-hangs"
	ResizeDeferred   FaultKind = "resize-deferred"
	ClaimPending     FaultKind = "claim-pending"
	ResizePending    FaultKind = "resize-pending"
	CapacityRounding FaultKind = "capacity-rounding"
	NoAddress        FaultKind = "no-address"
)

// A FaultDescription says what a kind of fault applies to, and what it does.
type FaultDescription struct {
	Kind           FaultKind
	Target, Effect string
}

// FaultKinds lists every kind of fault.
var FaultKinds = []FaultDescription{
	{Unschedulable, "pod", "a new pod fits no node"},
	{ImagePull, "pod", "a new pod, or a changed image, is in ImagePullBackOff"},
	{MissingSecret, "pod", "the first container to start in a new pod is in CreateContainerConfigError"},
	{Evicted, "pod", "the kubelet evicts the pod once it runs, which leaves it in phase Failed"},
	{CrashLoop, "pod", "the first container is in CrashLoopBackOff"},
	{OutOfMemory, "pod", "with a memory limit under 256Mi, the first container is Ready and then OOM-killed, over and over"},
	{NodeLost, "pod", "the pod is marked not Ready, and its containers' statuses stay as they were"},
	{NeverReady, "pod", "the pod runs but is not Ready"},
	{NoRole, "pod", "the pod is Ready but reports no role"},
	{StuckTerminating, "pod", "a deletion does not finish"},
	{ActionFails, "pod", "lifecycle actions sent to the pod, or about it, fail"},
	{ActionHangs, "pod", "lifecycle actions sent to the pod, or about it, do not answer"},
	{ResizeDeferred, "pod", "an in-place resize is Deferred"},
	{ClaimPending, "claim", "a new claim is not bound"},
	{ResizePending, "claim", "growth stops at FileSystemResizePending"},
	{CapacityRounding, "claim", "capacity is rounded up to a multiple of a size"},
	{NoAddress, "service", "a LoadBalancer gets no address"},
}

// A Fault holds for the object of that name, which need not exist yet, until it
// is cleared.
type Fault struct {
	Kind      FaultKind `json:"-"`
	Namespace string    `json:"-"` // default: "default"
	Name      string    `json:"-"`

	// Action limits ActionFails and ActionHangs to one action, such as "switchover".
	Action string `json:"action,omitempty"`
	// RoundTo is the unit of CapacityRounding; default 8Gi.
	RoundTo string `json:"roundTo,omitempty"`
	// OnlyUID limits the fault to one object, so that replacing it is a cure.
	OnlyUID types.UID `json:"onlyUID,omitempty"`
	// ExceptUID spares one object, so that only its replacements suffer.
	ExceptUID types.UID `json:"exceptUID,omitempty"`
}

type faultKey string

func (f Fault) key() faultKey {
	return faultKey(string(f.Kind) + "." + cmp.Or(f.Namespace, metav1.NamespaceDefault) + "." + f.Name)
}

func (f Fault) roundTo() (resource.Quantity, error) {
	unit, err := resource.ParseQuantity(cmp.Or(f.RoundTo, "8Gi"))
	if err != nil || unit.Sign() <= 0 {
		return unit, fmt.Errorf("cannot round to %q: want a size such as 8Gi", f.RoundTo)
	}
	return unit, nil
}

// Validate reports what is wrong with a fault, if anything.
func (f Fault) Validate() error {
	if !slices.ContainsFunc(FaultKinds, func(d FaultDescription) bool { return d.Kind == f.Kind }) {
		return fmt.Errorf("unknown fault %q", f.Kind)
	}
	if len(validation.IsDNS1123Subdomain(f.Name)) > 0 {
		return fmt.Errorf("%q is not the name of an object", f.Name)
	}
	_, err := f.roundTo()
	return err
}

// SetFault sets a fault, which is in force by the time it returns.
func (n *Node) SetFault(ctx context.Context, f Fault) error {
	if err := WriteFault(ctx, n.client, f); err != nil {
		return err
	}
	f.Namespace = cmp.Or(f.Namespace, metav1.NamespaceDefault)
	return n.awaitFaults(ctx, func() bool { return n.faults[f.key()] == f })
}

// ClearFault clears the fault with the kind, namespace and name of f.
func (n *Node) ClearFault(ctx context.Context, f Fault) error {
	if err := RemoveFault(ctx, n.client, f); err != nil {
		return err
	}
	return n.awaitFaults(ctx, func() bool { return n.faults[f.key()] == Fault{} })
}

// WriteFault sets a fault from outside the node's process.
func WriteFault(ctx context.Context, client kubernetes.Interface, f Fault) error {
	if err := f.Validate(); err != nil {
		return err
	}
	value, err := json.Marshal(f)
	if err != nil {
		return err
	}
	return patchFault(ctx, client, f.key(), new(string(value)))
}

// RemoveFault clears a fault from outside the node's process.
func RemoveFault(ctx context.Context, client kubernetes.Interface, f Fault) error {
	return patchFault(ctx, client, f.key(), nil)
}

// ReadFaults lists the faults that are set.
func ReadFaults(ctx context.Context, client kubernetes.Interface) ([]Fault, error) {
	list, err := client.CoreV1().ConfigMaps(FaultNamespace).Get(ctx, FaultConfigMap, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return slices.SortedFunc(maps.Values(parseFaults(list.Data)), func(a, b Fault) int { return cmp.Compare(a.key(), b.key()) }), nil
}

func patchFault(ctx context.Context, client kubernetes.Interface, key faultKey, value *string) error {
	patch, err := json.Marshal(map[string]any{"data": map[faultKey]*string{key: value}})
	if err != nil {
		return err
	}
	_, err = client.CoreV1().ConfigMaps(FaultNamespace).Patch(ctx, FaultConfigMap, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}

func parseFaults(data map[string]string) map[faultKey]Fault {
	faults := map[faultKey]Fault{}
	for key, value := range data {
		kind, rest, _ := strings.Cut(key, ".")
		f := Fault{Kind: FaultKind(kind)}
		f.Namespace, f.Name, _ = strings.Cut(rest, ".")
		if err := cmp.Or(yaml.UnmarshalStrict([]byte(value), &f), f.Validate()); err != nil {
			slog.Warn("ignoring a fault; keys are KIND.NAMESPACE.NAME", "key", key, "error", err)
			continue
		}
		faults[f.key()] = f
	}
	return faults
}

func (n *Node) createFaultList(ctx context.Context) error {
	_, err := n.client.CoreV1().ConfigMaps(FaultNamespace).Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: FaultConfigMap}}, metav1.CreateOptions{})
	return err
}

func (n *Node) faultListChanged(list *corev1.ConfigMap, gone bool) {
	if list.Name != FaultConfigMap {
		return
	}
	var faults map[faultKey]Fault
	if !gone {
		faults = parseFaults(list.Data)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, f := range slices.AppendSeq(slices.Collect(maps.Values(n.faults)), maps.Values(faults)) {
		for _, kind := range []taskKind{podTask, claimTask, serviceTask} {
			n.queue.Add(task{kind, f.Namespace, f.Name})
		}
	}
	n.faults = faults
	for t := range n.unscheduled {
		n.queue.Add(t)
	}
	close(n.faultsChanged)
	n.faultsChanged = make(chan struct{})
}

// awaitFaults waits until cond, which is called with mu held, is true.
func (n *Node) awaitFaults(ctx context.Context, cond func() bool) error {
	for {
		n.mu.Lock()
		met, changed := cond(), n.faultsChanged
		n.mu.Unlock()
		if met {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// fault finds a fault that holds for obj. The caller holds mu.
func (n *Node) fault(kind FaultKind, obj metav1.Object) (Fault, bool) {
	f, ok := n.faults[Fault{Kind: kind, Namespace: obj.GetNamespace(), Name: obj.GetName()}.key()]
	return f, ok && f.ExceptUID != obj.GetUID() && (f.OnlyUID == "" || f.OnlyUID == obj.GetUID())
}

// suffers reports whether a fault holds for obj. The caller holds mu.
func (n *Node) suffers(kind FaultKind, obj metav1.Object) bool {
	_, ok := n.fault(kind, obj)
	return ok
}

// lockAndCheck is suffers for a caller that does not hold mu.
func (n *Node) lockAndCheck(kind FaultKind, obj metav1.Object) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.suffers(kind, obj)
}
