package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// ParametersDefinition says which parameters a configuration file has, and which of them may change.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:metadata:labels="app.kubernetes.io/managed-by=opslog"
// +kubebuilder:resource:scope=Cluster,categories={kubeblocks},shortName={paramsdef,pd}
// +kubebuilder:printcolumn:name=FILE,type=string,JSONPath=".spec.fileName"
// +kubebuilder:printcolumn:name=AGE,type=date,JSONPath=".metadata.creationTimestamp"
type ParametersDefinition struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec   ParametersDefinitionSpec `json:"spec,omitzero"`
	Status Status                   `json:"status,omitzero"`
}

// ParametersDefinitionList is a list of ParametersDefinition objects.
//
// +kubebuilder:object:root=true
type ParametersDefinitionList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []ParametersDefinition `json:"items"`
}

// ParametersDefinitionSpec is the content of a ParametersDefinition.
type ParametersDefinitionSpec struct {
	FileName         string            `json:"fileName,omitempty"`
	ParametersSchema *ParametersSchema `json:"parametersSchema,omitempty"`
	ReloadAction     *ReloadAction     `json:"reloadAction,omitempty"`
	// MergeReloadAndRestart, if it is false, says that a restart does not take the place of the reload action.
	MergeReloadAndRestart *bool `json:"mergeReloadAndRestart,omitempty"`
	// StaticParameters take effect only at a restart.
	// +listType=set
	StaticParameters []string `json:"staticParameters,omitempty"`
	// DynamicParameters could be reloaded.
	// +listType=set
	DynamicParameters []string `json:"dynamicParameters,omitempty"`
	// ImmutableParameters may not be changed.
	// +listType=set
	ImmutableParameters []string `json:"immutableParameters,omitempty"`
}

// ReloadAction is how a running database takes a change in. Of the triggers that run something, only the tools are modelled.
type ReloadAction struct {
	// AutoTrigger says that the database reads the file again by itself.
	AutoTrigger *runtime.RawExtension `json:"autoTrigger,omitempty"`
	// ShellTrigger runs a command.
	ShellTrigger *ShellTrigger `json:"shellTrigger,omitempty"`
}

// ShellTrigger is a reload by a command.
type ShellTrigger struct {
	ToolsSetup *ToolsSetup `json:"toolsSetup,omitempty"`
}

// ToolsSetup fills a volume with programs before a pod starts.
type ToolsSetup struct {
	MountPoint  string `json:"mountPoint,omitempty"`
	ToolConfigs []Tool `json:"toolConfigs,omitempty"`
}

// Tool is an init container that copies a program.
type Tool struct {
	Name    string   `json:"name,omitempty"`
	Image   string   `json:"image,omitempty"`
	Command []string `json:"command,omitempty"`
	// ImageMappings take the place of Image for some service versions.
	ImageMappings []ToolImage `json:"imageMappings,omitempty"`
	// AsContainerImage makes it the image of KubeBlocks' reloading sidecar instead.
	AsContainerImage bool `json:"asContainerImage,omitempty"`
}

// ToolImage is a tool's image for some service versions.
type ToolImage struct {
	ServiceVersions []string `json:"serviceVersions,omitempty"`
	Image           string   `json:"image,omitempty"`
}

// ParametersSchema names the parameters, and bounds their values.
type ParametersSchema struct {
	// TopLevelKey names the definition, within CUE, whose fields are the parameters.
	TopLevelKey string `json:"topLevelKey,omitempty"`
	CUE         string `json:"cue,omitempty"`
}

// Status is KubeBlocks' verdict on a ParametersDefinition or a ParamConfigRenderer.
type Status struct {
	ObservedGeneration int64  `json:"observedGeneration,omitempty"`
	Phase              string `json:"phase,omitempty"`
}
