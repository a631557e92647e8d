package v1alpha1

import (
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
)

// OpsDefinition says what a Custom op does.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:metadata:labels="app.kubernetes.io/managed-by=opslog"
// +kubebuilder:resource:scope=Cluster,categories={kubeblocks},shortName=od
// +kubebuilder:printcolumn:name=AGE,type=date,JSONPath=".metadata.creationTimestamp"
type OpsDefinition struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec   OpsDefinitionSpec       `json:"spec"`
	Status appsv1.DefinitionStatus `json:"status,omitzero"`
}

// OpsDefinitionList is a list of OpsDefinition objects.
//
// +kubebuilder:object:root=true
type OpsDefinitionList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []OpsDefinition `json:"items"`
}

// OpsDefinitionSpec is the content of an OpsDefinition.
type OpsDefinitionSpec struct {
	PreConditions []PreCondition `json:"preConditions,omitempty"`
	// +listType=map
	// +listMapKey=name
	PodInfoExtractors []PodInfoExtractor `json:"podInfoExtractors,omitempty"`
	// ComponentInfos, if there are any, are the only definitions that the op may be used on.
	// +listType=map
	// +listMapKey=componentDefinitionName
	ComponentInfos   []ComponentInfo   `json:"componentInfos,omitempty"`
	ParametersSchema *ParametersSchema `json:"parametersSchema,omitempty"`
	// Actions run one after another.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MinItems=1
	Actions []OpsAction `json:"actions"`
}

// PreCondition must hold before a component's first action.
type PreCondition struct {
	Rule *Rule `json:"rule,omitempty"`
}

// Rule is a Go template over cluster, component and parameters, and what to say if it yields false.
type Rule struct {
	Expression string `json:"expression"`
	Message    string `json:"message"`
}

// PodInfoExtractor chooses the pods that an action is about, and what it borrows from them.
type PodInfoExtractor struct {
	Name         string               `json:"name"`
	Env          []OpsEnvVar          `json:"env,omitempty"`
	PodSelector  PodSelector          `json:"podSelector"`
	VolumeMounts []corev1.VolumeMount `json:"volumeMounts,omitempty"`
}

// OpsEnvVar is a variable whose value comes from the chosen pod.
type OpsEnvVar struct {
	Name      string       `json:"name"`
	ValueFrom OpsVarSource `json:"valueFrom"`
	Optional  bool         `json:"optional,omitempty"`
}

// OpsVarSource is a variable of the pod, or a JSONPath into it.
//
// +kubebuilder:validation:XValidation:rule="has(self.envRef) || has(self.fieldPath)",message="needs envRef or fieldPath"
type OpsVarSource struct {
	EnvRef    *EnvVarRef                  `json:"envRef,omitempty"`
	FieldPath *corev1.ObjectFieldSelector `json:"fieldPath,omitempty"`
}

// EnvVarRef names a variable of a container, which is the first unless it is named.
type EnvVarRef struct {
	TargetContainerName string `json:"targetContainerName,omitempty"`
	EnvName             string `json:"envName"`
}

// PodSelector chooses among a component's pods.
type PodSelector struct {
	Role string `json:"role,omitempty"`
	// +kubebuilder:default=Any
	// +kubebuilder:validation:Enum=Any;All
	MultiPodSelectionPolicy string `json:"multiPodSelectionPolicy,omitempty"`
}

// SelectAll is the policy that runs an action once for each pod that matches.
const SelectAll = "All"

// ComponentInfo says what the actions are told of components of some definitions.
type ComponentInfo struct {
	// ComponentDefinitionName is a name, a prefix or a regular expression.
	ComponentDefinitionName string         `json:"componentDefinitionName"`
	AccountName             string         `json:"accountName,omitempty"`
	ServiceName             string         `json:"serviceName,omitempty"`
	ImageMappings           []ImageMapping `json:"imageMappings,omitempty"`
}

// ImageMapping gives containers, by name, other images for some service versions.
type ImageMapping struct {
	ServiceVersions []string          `json:"serviceVersions"`
	Images          map[string]string `json:"images"`
}

// ParametersSchema says which parameters a request may have.
type ParametersSchema struct {
	OpenAPIV3Schema *runtime.RawExtension `json:"openAPIV3Schema,omitempty"`
}

// OpsAction is one step of a Custom op.
//
// +kubebuilder:validation:XValidation:rule="has(self.workload) || has(self.exec) || has(self.resourceModifier)",message="needs workload, exec or resourceModifier"
type OpsAction struct {
	// +kubebuilder:validation:MaxLength=20
	Name string `json:"name"`
	// +kubebuilder:default=Fail
	// +kubebuilder:validation:Enum=Ignore;Fail
	FailurePolicy    string            `json:"failurePolicy,omitempty"`
	Parameters       []string          `json:"parameters,omitempty"`
	Workload         *WorkloadAction   `json:"workload,omitempty"`
	Exec             *ExecAction       `json:"exec,omitempty"`
	ResourceModifier *ResourceModifier `json:"resourceModifier,omitempty"`
}

// FailureIgnore is the policy under which the next action follows one that has failed.
const FailureIgnore = "Ignore"

// WorkloadAction runs a Job or a pod.
type WorkloadAction struct {
	// +kubebuilder:validation:Enum=Job;Pod
	Type                 string `json:"type"`
	PodInfoExtractorName string `json:"podInfoExtractorName,omitempty"`
	// +kubebuilder:validation:Minimum=0
	BackoffLimit int32 `json:"backoffLimit,omitempty"`
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	PodSpec corev1.PodSpec `json:"podSpec"`
}

// WorkloadJob is the type of a workload that is a Job, and not a bare pod.
const WorkloadJob = "Job"

// ExecAction runs a command in a member's container, by way of a pod that runs kubectl exec.
type ExecAction struct {
	PodInfoExtractorName string `json:"podInfoExtractorName"`
	// +kubebuilder:validation:Minimum=0
	BackoffLimit int32 `json:"backoffLimit,omitempty"`
	// +kubebuilder:validation:MinItems=1
	Command       []string `json:"command"`
	ContainerName string   `json:"containerName,omitempty"`
}

// ResourceModifier patches an object in the op's namespace, and waits for it to show the result.
type ResourceModifier struct {
	Resource ResourceRef `json:"resource"`
	// +kubebuilder:validation:MinItems=1
	JSONPatches     []JSONPatch     `json:"jsonPatches"`
	CompletionProbe CompletionProbe `json:"completionProbe"`
}

// ResourceRef names an object. The core group is empty.
type ResourceRef struct {
	APIGroup string `json:"apiGroup,omitempty"`
	Kind     string `json:"kind"`
	Name     string `json:"name"`
}

// JSONPatch is one operation. Its value may refer to a parameter as $(NAME).
type JSONPatch struct {
	// +kubebuilder:validation:Enum=add;remove;replace
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value string `json:"value,omitempty"`
}

// CompletionProbe says when a patched object has the result.
type CompletionProbe struct {
	// +kubebuilder:default=5
	// +kubebuilder:validation:Minimum=1
	InitialDelaySeconds int32 `json:"initialDelaySeconds,omitempty"`
	// +kubebuilder:default=60
	// +kubebuilder:validation:Minimum=1
	TimeoutSeconds int32 `json:"timeoutSeconds,omitempty"`
	// +kubebuilder:default=5
	// +kubebuilder:validation:Minimum=1
	PeriodSeconds    int32            `json:"periodSeconds,omitempty"`
	MatchExpressions MatchExpressions `json:"matchExpressions"`
}

// MatchExpressions are Go templates over the object, which yield true or false.
type MatchExpressions struct {
	Failure string `json:"failure,omitempty"`
	Success string `json:"success"`
}

// ExtractorName returns the name of the action's PodInfoExtractor, or "".
func (a OpsAction) ExtractorName() string {
	switch {
	case a.Workload != nil:
		return a.Workload.PodInfoExtractorName
	case a.Exec != nil:
		return a.Exec.PodInfoExtractorName
	}
	return ""
}

// Extractor returns the action's PodInfoExtractor, or nil.
func (s *OpsDefinitionSpec) Extractor(a OpsAction) *PodInfoExtractor {
	for i := range s.PodInfoExtractors {
		if name := a.ExtractorName(); name != "" && s.PodInfoExtractors[i].Name == name {
			return &s.PodInfoExtractors[i]
		}
	}
	return nil
}

// Declares reports whether the schema or an action names a parameter.
func (s *OpsDefinitionSpec) Declares(parameter string) bool {
	var schema struct{ Properties map[string]any }
	if given := s.ParametersSchema; given != nil && given.OpenAPIV3Schema != nil {
		_ = json.Unmarshal(given.OpenAPIV3Schema.Raw, &schema) // One that cannot be read names none.
	}
	_, inSchema := schema.Properties[parameter]
	return inSchema || slices.ContainsFunc(s.Actions, func(a OpsAction) bool { return slices.Contains(a.Parameters, parameter) })
}
