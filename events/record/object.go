package record

import (
	"fmt"
	"time"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/json"
)

// Kind is the kind of a Kubernetes object.
type Kind string

// The kinds that are recorded whole, in Object.Manifest.
const (
	KindCluster             Kind = "Cluster"
	KindOpsRequest          Kind = "OpsRequest"
	KindComponentDefinition Kind = "ComponentDefinition"
	KindComponentVersion    Kind = "ComponentVersion"
	KindClusterDefinition   Kind = "ClusterDefinition"
	KindShardingDefinition  Kind = "ShardingDefinition"
	KindServiceDescriptor   Kind = "ServiceDescriptor"
)

// The kinds that are recorded as slim projections.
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
)

// DigestPrefix begins every string that stands in for a secret value.
const DigestPrefix = "opslog-digest:"

// Redacted stands where a secret was cut out of a message.
const Redacted = "[redacted]"

// Ref names a Kubernetes object.
type Ref struct {
	Kind      Kind   `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// String returns Kind/name.
func (r Ref) String() string { return string(r.Kind) + "/" + r.Name }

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
	// Found marks what a live read returned for a name that the view held to be free.
	Found bool `json:"found,omitempty"`

	Generation int64     `json:"generation,omitempty"`
	Created    time.Time `json:"created,omitzero"`
	// Deleting is the time at which deletion was asked for.
	Deleting    time.Time         `json:"deleting,omitzero"`
	Finalizers  []string          `json:"finalizers,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
	// Ownerless marks a pod or a Service with no owner reference.
	Ownerless bool `json:"ownerless,omitempty"`
	// Writer is the field manager that last wrote the spec of a whole object.
	Writer string `json:"writer,omitempty"`
	// StockWrote is when KubeBlocks' own ops controller last wrote an OpsRequest.
	StockWrote time.Time `json:"stockWrote,omitzero"`
	// Stamps holds the user of each stamp whose seal the engine found to fit this version.
	Stamps map[string]string `json:"stamps,omitempty"`
	// Setters holds the field manager that last wrote each control, by the command that sets it.
	Setters map[CommandVerb]string `json:"setters,omitempty"`
	// PublicKey is that of the pod's key that a Secret holds.
	PublicKey string `json:"publicKey,omitempty"`

	// Manifest is the whole object, less managedFields, with digests for secrets.
	Manifest json.RawMessage `json:"manifest,omitempty"`
	// Omitted is the size of a manifest that the log could not take. Such an object is Unreadable.
	Omitted int `json:"omitted,omitempty"`
	// Redaction numbers the rules that chose those secrets. Under other rules the same value can look different.
	Redaction int `json:"redaction,omitempty"`

	Pod          *Pod          `json:"pod,omitempty"`
	Claim        *Claim        `json:"claim,omitempty"`
	Service      *Service      `json:"service,omitempty"`
	Event        *Event        `json:"event,omitempty"`
	StorageClass *StorageClass `json:"storageClass,omitempty"`
	Quota        *Quota        `json:"quota,omitempty"`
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
