package record

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	opslogv1 "github.com/opslog/opslog/apis/opslog/v1"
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
	KindVolume       Kind = "PersistentVolume"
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
	KindRestore      Kind = "Restore.dataprotection.kubeblocks.io"
	KindActionSet    Kind = "ActionSet.dataprotection.kubeblocks.io"
	KindJob          Kind = "Job.batch"
)

// Delegated reports whether k is one of those kinds.
func (k Kind) Delegated() bool { return k.Task() || k == KindBackupPolicy || k == KindJob }

// Task reports whether an object of kind k asks one of those controllers for a piece of work.
func (k Kind) Task() bool { return k == KindParameter || k == KindBackup || k == KindRestore }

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
	// WorksFor names what a task, a Job or a Job's pod was made for: a Job, a task, an op, a Cluster, or several of them.
	// Such a pod is no member, so it has no Cluster.
	WorksFor []Ref `json:"worksFor,omitempty"`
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
	// Managers shows who wrote the spec of an object whose Manifest or Spec is recorded.
	Managers Managers `json:"managers,omitempty"`
	// Writer is the latest of them by Kubernetes' dates, and so need not be the one that made this version.
	Writer string `json:"writer,omitempty"`
	// Written is when it did so to a Cluster. WriterTied says that another wrote in the same second, and may have been later.
	Written    time.Time `json:"written,omitzero"`
	WriterTied bool      `json:"writerTied,omitempty"`
	// StockWrote is when KubeBlocks' own ops controller last wrote an OpsRequest.
	StockWrote time.Time `json:"stockWrote,omitzero"`
	// Stamps holds the user of each stamp whose seal the engine found to fit this version.
	Stamps map[string]string `json:"stamps,omitempty"`
	// Deletion is set in the first record that shows a deletion, if the webhook saw it asked for.
	Deletion *Deletion `json:"deletion,omitempty"`
	// Setters holds the field manager that last wrote each control. Only records without Managers have it.
	Setters map[CommandVerb]string `json:"setters,omitempty"`
	// PublicKey is that of the pod's key that a Secret holds.
	PublicKey string `json:"publicKey,omitempty"`

	// Manifest is the full object, less managedFields, with digests for secrets.
	Manifest json.RawMessage `json:"manifest,omitempty"`
	// Omitted is the size of a manifest that the log could not take. Such an object is Unreadable.
	Omitted int `json:"omitted,omitempty"`
	// Redaction numbers the rules that chose those secrets. Under other rules the same value can look different.
	Redaction int `json:"redaction,omitempty"`

	// Spec is that of a Parameter or a Backup, with digests for secrets.
	Spec json.RawMessage `json:"spec,omitempty"`

	// The summaries. Which of them is set depends on the kind.
	Pod          *Pod          `json:"pod,omitempty"`
	Claim        *Claim        `json:"claim,omitempty"`
	Volume       *Volume       `json:"volume,omitempty"`
	Service      *Service      `json:"service,omitempty"`
	Event        *Event        `json:"event,omitempty"`
	StorageClass *StorageClass `json:"storageClass,omitempty"`
	Quota        *Quota        `json:"quota,omitempty"`
	LimitRange   *LimitRange   `json:"limitRange,omitempty"`
	Budget       *Budget       `json:"budget,omitempty"`
	Node         *Node         `json:"node,omitempty"`
	Workload     *Workload     `json:"workload,omitempty"`
	ActionSet    *ActionSet    `json:"actionSet,omitempty"`
	Task         *Task         `json:"task,omitempty"`
	Backup       *Backup       `json:"backup,omitempty"`
	BackupPolicy *BackupPolicy `json:"backupPolicy,omitempty"`

	ConfigRenderer       *ConfigRenderer       `json:"configRenderer,omitempty"`
	ParametersDefinition *ParametersDefinition `json:"parametersDefinition,omitempty"`

	// Seq and Seen are those of the record that carried the object.
	Seq  uint64    `json:"-"`
	Seen time.Time `json:"-"`
	// Typed is Manifest as a pointer to its API type. See Parse.
	Typed any `json:"-"`
	// Unreadable says why Manifest did not fit that type; Typed is then nil.
	Unreadable error `json:"-"`
}

// Deletion says who asked for one.
type Deletion struct {
	// Users has several if their requests overlapped, so that it is not known which took effect.
	Users []string `json:"users"`
	// Controller says that each is KubeBlocks or Kubernetes' garbage collector.
	Controller bool `json:"controller,omitempty"`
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
	case KindOpsRollout:
		typed = &opslogv1.OpsRollout{}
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
	case KindOpsDefinition:
		typed = &opsv1.OpsDefinition{}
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

// Version returns ResourceVersion as a number, which rises in the order in which
// the API server stored the objects of a kind. It is 0 if that is not known.
func (o *Object) Version() uint64 {
	version, _ := strconv.ParseUint(o.ResourceVersion, 10, 64)
	return version
}
