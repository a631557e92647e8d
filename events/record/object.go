package record

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/json"
)

// The kinds that are recorded in full, in Object.Manifest.
const (
	KindCluster             Kind = "Cluster"
	KindOpsRequest          Kind = "OpsRequest"
	KindComponentDefinition Kind = "ComponentDefinition"
	KindComponentVersion    Kind = "ComponentVersion"
	KindClusterDefinition   Kind = "ClusterDefinition"
	KindShardingDefinition  Kind = "ShardingDefinition"
	KindServiceDescriptor   Kind = "ServiceDescriptor"
)

// The kinds that are recorded as summaries.
const (
	KindPod          Kind = "Pod"
	KindClaim        Kind = "PersistentVolumeClaim"
	KindService      Kind = "Service"
	KindEvent        Kind = "Event"
	KindStorageClass Kind = "StorageClass"
	KindNode         Kind = "Node"
	KindQuota        Kind = "ResourceQuota"
	KindComponent    Kind = "Component"
	KindInstanceSet  Kind = "InstanceSet"
	KindLimitRange   Kind = "LimitRange"
	KindBudget       Kind = "PodDisruptionBudget.policy"
)

// The kinds through which KubeBlocks' other controllers do an op's work. They are recorded as summaries.
const (
	KindParameter    Kind = "Parameter"
	KindBackup       Kind = "Backup"
	KindBackupPolicy Kind = "BackupPolicy"
)

// Delegated reports whether k is one of those kinds.
func (k Kind) Delegated() bool { return k == KindParameter || k == KindBackup || k == KindBackupPolicy }

// The kinds that standalone mode makes for its pods to use. Only their metadata is recorded.
const (
	KindSecret         Kind = "Secret"
	KindConfigMap      Kind = "ConfigMap"
	KindServiceAccount Kind = "ServiceAccount"
	KindRole           Kind = "Role"
	KindRoleBinding    Kind = "RoleBinding"
)

// SupplyKinds lists them.
var SupplyKinds = []Kind{KindSecret, KindConfigMap, KindServiceAccount, KindRole, KindRoleBinding}

// Object is a Kubernetes object as a planner needs it, or its deletion.
type Object struct {
	Ref
	UID string `json:"uid"`
	// ResourceVersion is empty in a deletion whose version is not known.
	ResourceVersion string `json:"resourceVersion,omitempty"`
	// Cluster names the Cluster that the object belongs to, if any.
	Cluster string `json:"cluster,omitempty"`
	// Gone marks a deletion. The other fields may hold the last known state.
	Gone bool `json:"gone,omitempty"`
	// Found marks what a live read returned for a name that the view took to be free.
	Found bool `json:"found,omitempty"`

	Generation int64     `json:"generation,omitempty"`
	Created    time.Time `json:"created,omitzero"`
	// Deleting is the time at which deletion was asked for.
	Deleting    time.Time         `json:"deleting,omitzero"`
	Finalizers  []string          `json:"finalizers,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
	// Ownerless marks a pod, a Service or anything that standalone mode made, if it has no owner reference.
	Ownerless bool `json:"ownerless,omitempty"`
	// Owners are recorded only for what standalone mode made.
	Owners []metav1.OwnerReference `json:"owners,omitempty"`
	// Writer is the field manager that last wrote the spec of an object that is recorded in full.
	Writer string `json:"writer,omitempty"`
	// StockWrote is when KubeBlocks' own ops controller last wrote an OpsRequest.
	StockWrote time.Time `json:"stockWrote,omitzero"`
	// Stamps holds the user of each stamp whose seal the engine found to fit this version.
	Stamps map[string]string `json:"stamps,omitempty"`
	// Setters holds the field manager that last wrote each control, by the command that sets it.
	Setters map[CommandVerb]string `json:"setters,omitempty"`
	// PublicKey is that of the pod's key that a Secret holds.
	PublicKey string `json:"publicKey,omitempty"`

	// Manifest is the full object, less managedFields, with digests for secrets.
	Manifest json.RawMessage `json:"manifest,omitempty"`
	// Omitted is the size of a manifest that the log could not take. Such an object is Unreadable.
	Omitted int `json:"omitted,omitempty"`
	// Redaction numbers the rules that chose those secrets. Under other rules the same value can look different.
	Redaction int `json:"redaction,omitempty"`

	// The summaries. Which of them is set depends on the kind.
	Pod          *Pod          `json:"pod,omitempty"`
	Claim        *Claim        `json:"claim,omitempty"`
	Service      *Service      `json:"service,omitempty"`
	Event        *Event        `json:"event,omitempty"`
	StorageClass *StorageClass `json:"storageClass,omitempty"`
	Quota        *Quota        `json:"quota,omitempty"`
	LimitRange   *LimitRange   `json:"limitRange,omitempty"`
	Budget       *Budget       `json:"budget,omitempty"`
	Node         *Node         `json:"node,omitempty"`
	Workload     *Workload     `json:"workload,omitempty"`
	Task         *Task         `json:"task,omitempty"`
	Backup       *Backup       `json:"backup,omitempty"`
	BackupPolicy *BackupPolicy `json:"backupPolicy,omitempty"`

	// Seq and Seen are those of the record that carried the object.
	Seq  uint64    `json:"-"`
	Seen time.Time `json:"-"`
	// Typed is Manifest as a pointer to its API type. See Parse.
	Typed any `json:"-"`
	// Unreadable says why Manifest did not fit that type; Typed is then nil.
	Unreadable error `json:"-"`
}

// Key returns the Cluster that the object belongs to, or the zero Key.
func (o *Object) Key() Key {
	if o.Cluster == "" {
		return Key{}
	}
	return Key{Namespace: o.Namespace, Name: o.Cluster}
}

// Terminating reports whether the object is being deleted.
func (o *Object) Terminating() bool { return !o.Deleting.IsZero() }

// Parse sets Typed or Unreadable from Manifest. Decode calls it. One user's
// malformed object is no reason to stop reading a log, so it returns no error.
func (o *Object) Parse() {
	var typed any
	switch o.Kind {
	case KindCluster:
		typed = &appsv1.Cluster{}
	case KindOpsRequest:
		typed = &opsv1.OpsRequest{}
	case KindComponentDefinition:
		typed = &appsv1.ComponentDefinition{}
	case KindComponentVersion:
		typed = &appsv1.ComponentVersion{}
	case KindClusterDefinition:
		typed = &appsv1.ClusterDefinition{}
	case KindShardingDefinition:
		typed = &appsv1.ShardingDefinition{}
	case KindServiceDescriptor:
		typed = &appsv1.ServiceDescriptor{}
	}
	o.Typed, o.Unreadable = nil, nil
	if typed == nil || len(o.Manifest) == 0 {
		return
	}
	if o.Omitted > 0 {
		o.Unreadable = fmt.Errorf("it has %d bytes, which is more than the bus takes in one record", o.Omitted)
		return
	}
	if o.Unreadable = json.UnmarshalCaseSensitive(o.Manifest, typed); o.Unreadable == nil {
		o.Typed = typed
	}
}

// As returns the typed manifest of o, or nil if o is nil or holds no T.
func As[T any](o *Object) *T {
	if o == nil {
		return nil
	}
	typed, _ := o.Typed.(*T)
	return typed
}

// Notice is a condition, or a container's state, in its reporter's words.
type Notice struct {
	Reason  string    `json:"reason,omitempty"`
	Message string    `json:"message,omitempty"`
	Since   time.Time `json:"since,omitzero"`
}

// Pod is the summary of a pod.
type Pod struct {
	Phase corev1.PodPhase `json:"phase,omitempty"`
	Node  string          `json:"node,omitempty"`
	IP    string          `json:"ip,omitempty"`
	// AgentPort is the sidecar's port, if the pod declares one.
	AgentPort int32 `json:"agentPort,omitempty"`
	// AgentKeyed says that the sidecar was made to serve TLS and sign its reports with the pod's own key.
	AgentKeyed bool `json:"agentKeyed,omitempty"`
	Ready      bool `json:"ready,omitempty"`
	// ReadyChanged is when Ready last changed, either way.
	ReadyChanged  time.Time `json:"readyChanged,omitzero"`
	Unschedulable *Notice   `json:"unschedulable,omitempty"`
	// Resize is set while an in-place resize is Deferred, Infeasible or InProgress, or has met an Error.
	Resize *Notice `json:"resize,omitempty"`
	// Containers holds the ordinary containers in order, then the init containers.
	Containers []Container `json:"containers,omitempty"`
	// Env holds digests of the variables named in the annotation opslog.io/env.
	Env map[string]string `json:"env,omitempty"`
}

// Container is what a pod asks of one container, and what the node reports.
type Container struct {
	Name      string                      `json:"name"`
	Init      bool                        `json:"init,omitempty"`
	Image     string                      `json:"image,omitempty"`
	Resources corev1.ResourceRequirements `json:"resources,omitzero"`

	RunningImage     string                       `json:"runningImage,omitempty"`
	RunningResources *corev1.ResourceRequirements `json:"runningResources,omitempty"`
	Restarts         int32                        `json:"restarts,omitempty"`
	Waiting          *Notice                      `json:"waiting,omitempty"`
	// Crash is the latest exit with a code other than 0, of a container that is not ready.
	Crash    *Notice `json:"crash,omitempty"`
	ExitCode int32   `json:"exitCode,omitempty"`
	// LastRun is the latest run that has ended, even if the container is ready again. An init container that completed has none.
	LastRun *Run `json:"lastRun,omitempty"`
	// Unready says that it runs, and has not passed its probes.
	Unready bool `json:"unready,omitempty"`
}

// Run is one life of a container. Its times are the node's.
type Run struct {
	Started  time.Time `json:"started,omitzero"`
	Ended    time.Time `json:"ended,omitzero"`
	Reason   string    `json:"reason,omitempty"`
	ExitCode int32     `json:"exitCode,omitempty"`
}

// Claim is the summary of a PersistentVolumeClaim.
type Claim struct {
	Phase        corev1.PersistentVolumeClaimPhase `json:"phase,omitempty"`
	StorageClass string                            `json:"storageClass,omitempty"`
	Request      resource.Quantity                 `json:"request,omitzero"`
	Capacity     resource.Quantity                 `json:"capacity,omitzero"`
	// Resize has the type of the resize condition as its reason.
	Resize *Notice `json:"resize,omitempty"`
}

// Service is the summary of a Service.
type Service struct {
	Type corev1.ServiceType `json:"type,omitempty"`
	// Addresses are the load balancer's IPs and host names.
	Addresses []string `json:"addresses,omitempty"`
}

// Event is the summary of a Warning, or of a sidecar's report of a role.
type Event struct {
	About    Ref    `json:"about"`
	AboutUID string `json:"aboutUID"`
	Reason   string `json:"reason"`
	Message  string `json:"message,omitempty"`
	// First and Last are the times of its first and latest occurrence.
	First time.Time `json:"first,omitzero"`
	Last  time.Time `json:"last,omitzero"`
	// Role is the output of a role probe that succeeded, trimmed and in lower
	// case. It is nil in any other Event.
	Role *string `json:"role,omitempty"`
	// Signer is the public key whose signature a sidecar's report was found to have,
	// and Number the report's place among those of its pod. Anyone can make a key.
	Signer string `json:"signer,omitempty"`
	Number uint64 `json:"number,omitempty"`
}

// StorageClass is the summary of a StorageClass.
type StorageClass struct {
	Expandable bool `json:"expandable,omitempty"`
}

// Node is the summary of a Node. It holds nothing that changes from day to day.
type Node struct {
	Allocatable corev1.ResourceList `json:"allocatable,omitempty"`
}

// Quota is the summary of a ResourceQuota.
type Quota struct {
	Hard corev1.ResourceList `json:"hard,omitempty"`
	Used corev1.ResourceList `json:"used,omitempty"`
	// Scoped says that the quota covers only some pods.
	Scoped bool `json:"scoped,omitempty"`
}

// LimitRange is the summary of a LimitRange.
type LimitRange struct {
	// Limits holds those for containers and for pods.
	Limits []corev1.LimitRangeItem `json:"limits,omitempty"`
}

// Budget is the summary of a PodDisruptionBudget.
type Budget struct {
	// Selector is written as for kubectl. Nil selects no pod, and the empty one all.
	Selector *string `json:"selector,omitempty"`
	// MinAvailable is nil unless it is a number. Any other budget needs its pods' controller to have a scale.
	MinAvailable *int32 `json:"minAvailable,omitempty"`
}

// Workload is the summary of KubeBlocks' Component or InstanceSet.
type Workload struct {
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// ParentGeneration is the generation of its owner that it was made from.
	ParentGeneration int64  `json:"parentGeneration,omitempty"`
	Replicas         int32  `json:"replicas,omitempty"`
	Phase            string `json:"phase,omitempty"`
	// Roles lists the roles that an InstanceSet declares, highest priority first.
	Roles []string `json:"roles,omitempty"`
}

// Task is how far a controller has got with a Parameter or a Backup.
type Task struct {
	Phase   string `json:"phase,omitempty"`
	Message string `json:"message,omitempty"`
}

// Backup is what a restore needs of a Backup.
type Backup struct {
	// From and Until bound the moments that a continuous backup can restore.
	From  time.Time `json:"from,omitzero"`
	Until time.Time `json:"until,omitzero"`
	// Cluster is the manifest of the Cluster as it was backed up, with digests for secrets.
	Cluster json.RawMessage `json:"cluster,omitempty"`
	// Password is a digest.
	Password string `json:"password,omitempty"`
}

// BackupPolicy is the summary of a BackupPolicy.
type BackupPolicy struct {
	Default   bool     `json:"default,omitempty"`
	Available bool     `json:"available,omitempty"`
	Methods   []string `json:"methods,omitempty"`
	// DefaultMethod is the last method that snapshots volumes, if any does.
	DefaultMethod string `json:"defaultMethod,omitempty"`
}

// ErrTooLarge means that a record exceeds what the bus accepts.
var ErrTooLarge = errors.New("the record is too large")

// Omit returns a copy of an object whose manifest holds only its name, for a log that cannot take the rest.
func (o *Object) Omit() *Object {
	small := *o
	small.Omitted = len(o.Manifest)
	metadata := map[string]string{"namespace": o.Namespace, "name": o.Name, "uid": o.UID}
	small.Manifest, _ = json.Marshal(map[string]any{"kind": o.Kind.Name(), "metadata": metadata}) // Strings always encode.
	small.Parse()
	return &small
}

// CompareReports orders two reports of one pod's role that have one signer, or
// none. Their dates play no part: those come from a node's clock.
func CompareReports(a, b *Object) int {
	// A copy of a signed report is a new Event, and has the old number.
	if a.Event.Signer != "" {
		return cmp.Compare(a.Event.Number, b.Event.Number)
	}
	// An Event that was read from a file may have no version.
	if a.Version() == 0 || b.Version() == 0 {
		return a.Event.Last.Compare(b.Event.Last)
	}
	return cmp.Compare(a.Version(), b.Version())
}

// Version returns ResourceVersion as a number, which rises in the order in which
// the API server stored the objects of a kind. It is 0 if that is not known.
func (o *Object) Version() uint64 {
	version, _ := strconv.ParseUint(o.ResourceVersion, 10, 64)
	return version
}
