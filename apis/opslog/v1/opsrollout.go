package v1

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
	"time"
	"unicode"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
)

// MaxTargets is how many Clusters one OpsRollout may have, and MaxBatch how many of them one batch.
const (
	MaxTargets = 1000
	MaxBatch   = 100
)

// CanarySoak is how long the canaries of an OpsRollout with no soak must stay well. A bad change often shows only after its op.
const CanarySoak = time.Minute

// An OpsRollout is steered by these annotations, and by opslog.io/paused and opslog.io/abort.
const (
	// AnnotationReleased lets an OpsRollout with spec.after start. Any value but the empty one will do.
	AnnotationReleased = "opslog.io/released"
	// AnnotationResumePast is a comma list of NAMESPACE/CLUSTER: the targets that a person has looked at, and that no longer stop it.
	AnnotationResumePast = "opslog.io/resume-past"
)

// What an op says of the OpsRollout that made it.
const (
	// LabelRollout and LabelRolloutNamespace name the OpsRollout.
	LabelRollout          = "opslog.io/rollout"
	LabelRolloutNamespace = "opslog.io/rollout-namespace"
)

// FinalizerUnseen is on a new op of an OpsRollout until the log has it. An op that was made and deleted
// while no engine watched could otherwise not be told from one that was never made.
const FinalizerUnseen = "opslog.io/unseen"

// OpsRollout makes one change over many Clusters, by an OpsRequest for each. See docs/reference/rollouts.md.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:metadata:labels="app.kubernetes.io/managed-by=opslog"
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 63",message="the name may have 63 characters at most"
// +kubebuilder:printcolumn:name=TYPE,type=string,JSONPath=".spec.template.spec.type"
// +kubebuilder:printcolumn:name=STATUS,type=string,JSONPath=".status.phase"
// +kubebuilder:printcolumn:name=PROGRESS,type=string,JSONPath=".status.progress"
// +kubebuilder:printcolumn:name=FAILED,type=integer,JSONPath=".status.counts.failed"
// +kubebuilder:printcolumn:name=AGE,type=date,JSONPath=".metadata.creationTimestamp"
type OpsRollout struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot be changed: make another OpsRollout"
	Spec   OpsRolloutSpec   `json:"spec"`
	Status OpsRolloutStatus `json:"status,omitzero"`
}

// OpsRolloutList is a list of OpsRollout objects.
//
// +kubebuilder:object:root=true
type OpsRolloutList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []OpsRollout `json:"items"`
}

// OpsRolloutSpec says which Clusters get which op, and how fast. It has Selector and Template, or else Requests.
//
// +kubebuilder:validation:XValidation:rule="has(self.selector) == has(self.template) && has(self.selector) != has(self.requests)",message="needs selector and template, or else requests"
// +kubebuilder:validation:XValidation:rule="!has(self.namespaces) || !has(self.allNamespaces) || !self.allNamespaces",message="namespaces and allNamespaces exclude each other"
// +kubebuilder:validation:XValidation:rule="!has(self.requests) || !has(self.namespaces) && (!has(self.allNamespaces) || !self.allNamespaces)",message="each of the requests names its own namespace"
type OpsRolloutSpec struct {
	// Selector picks Clusters by their labels. An empty one picks all.
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
	// Namespaces are where Selector looks. The default is the OpsRollout's own.
	// +listType=set
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=1000
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:items:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Namespaces    []string `json:"namespaces,omitempty"`
	AllNamespaces bool     `json:"allNamespaces,omitempty"`
	// Only lists, as NAMESPACE/CLUSTER, the Clusters that Selector may pick. It picks no other, however late it is asked.
	// +listType=set
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=1000
	// +kubebuilder:validation:items:MaxLength=317
	// +kubebuilder:validation:items:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?/[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	Only     []string    `json:"only,omitempty"`
	Template *OpTemplate `json:"template,omitempty"`
	// Requests gives each Cluster an op of its own. They are made in this order.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=1000
	Requests []Request `json:"requests,omitempty"`

	// Canary is the size of the first batch, in which no failure is tolerated. With 0 there is no such batch.
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	Canary *int32 `json:"canary,omitempty"`
	// Batch is the size of each further batch.
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100
	Batch int32 `json:"batch,omitempty"`
	// Soak is how long the Clusters of a batch must stay well before the next batch starts, such as "10m".
	// Without it, only the canaries soak, for CanarySoak.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Pattern=`^([0-9]{1,5}(\.[0-9]+)?(ms|s|m|h))+$`
	Soak *metav1.Duration `json:"soak,omitempty"`
	// MaxFailures is how many ops may fail after the canaries.
	// +kubebuilder:validation:Minimum=0
	MaxFailures int32 `json:"maxFailures,omitempty"`

	// ID is shared by the OpsRollouts that make one change at several sites.
	// +kubebuilder:validation:MaxLength=128
	ID string `json:"id,omitempty"`
	// Sites are all of those sites, in order.
	// +kubebuilder:validation:MaxItems=1000
	// +kubebuilder:validation:items:MaxLength=128
	Sites []string `json:"sites,omitempty"`
	// After is the site before this one. If it is set, the OpsRollout fixes its targets and waits for AnnotationReleased.
	// +kubebuilder:validation:MaxLength=128
	After string `json:"after,omitempty"`
}

// OpTemplate is the op that each selected Cluster gets.
//
// +kubebuilder:validation:XValidation:rule="!has(self.spec.clusterName)",message="must have no spec.clusterName"
type OpTemplate struct {
	Annotations map[string]string `json:"annotations,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	// Spec has no clusterName.
	Spec opsv1.OpsRequestSpec `json:"spec"`
}

// Request is the op of one Cluster.
type Request struct {
	// Namespace is the OpsRollout's own by default.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Namespace string `json:"namespace,omitempty"`
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	ClusterName string               `json:"clusterName"`
	Annotations map[string]string    `json:"annotations,omitempty"`
	Spec        opsv1.OpsRequestSpec `json:"spec"`
}

// Canaries returns the size of the batch of canaries.
func (s *OpsRolloutSpec) Canaries() int {
	if s.Canary == nil {
		return 1
	}
	return max(int(*s.Canary), 0)
}

// BatchOf returns the batch of the target with an index. The canaries are batch 0, and the others count from 1.
func (s *OpsRolloutSpec) BatchOf(index int) int32 {
	if index < s.Canaries() {
		return 0
	}
	return 1 + int32(index-s.Canaries())/max(s.Batch, 1)
}

// Scope returns the namespaces that an OpsRollout names, sorted. The empty one stands for all.
func (r *OpsRollout) Scope() []string {
	if r.Spec.AllNamespaces {
		return []string{metav1.NamespaceAll}
	}
	scope := slices.Clone(r.Spec.Namespaces)
	for _, request := range r.Spec.Requests {
		scope = append(scope, cmp.Or(request.Namespace, r.Namespace))
	}
	if len(scope) == 0 {
		return []string{r.Namespace}
	}
	slices.Sort(scope)
	return slices.Compact(scope)
}

// ResumedPast returns the targets that AnnotationResumePast names.
func ResumedPast(annotations map[string]string) []string {
	return strings.FieldsFunc(annotations[AnnotationResumePast], func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

// SiteFollows reports whether another site waits for this one.
func (s *OpsRolloutSpec) SiteFollows() bool {
	last := len(s.Sites) - 1
	return last > 0 && s.After != s.Sites[last-1]
}

// OpName names the op that an OpsRollout makes for a Cluster. The name fits in a label,
// and an OpsRollout that is made again under the same name gives other names.
func OpName(rollout, rolloutUID, namespace, cluster string) string {
	const maxPrefix = 40
	sum := sha256.Sum256([]byte(rolloutUID + "/" + namespace + "/" + cluster))
	prefix := strings.ReplaceAll(cluster+"-"+rollout, ".", "-")
	return strings.TrimRight(prefix[:min(len(prefix), maxPrefix)], "-") + "-" + hex.EncodeToString(sum[:4])
}
