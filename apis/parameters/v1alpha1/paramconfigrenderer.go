package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ParamConfigRenderer describes the files of a ComponentDefinition's externally managed configs.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:metadata:labels="app.kubernetes.io/managed-by=opslog"
// +kubebuilder:resource:scope=Cluster,categories={kubeblocks},shortName=pcr
// +kubebuilder:printcolumn:name=COMPD,type=string,JSONPath=".spec.componentDef"
// +kubebuilder:printcolumn:name=AGE,type=date,JSONPath=".metadata.creationTimestamp"
type ParamConfigRenderer struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec   ParamConfigRendererSpec `json:"spec,omitzero"`
	Status Status                  `json:"status,omitzero"`
}

// ParamConfigRendererList is a list of ParamConfigRenderer objects.
//
// +kubebuilder:object:root=true
type ParamConfigRendererList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []ParamConfigRenderer `json:"items"`
}

// ParamConfigRendererSpec is the content of a ParamConfigRenderer.
type ParamConfigRendererSpec struct {
	// ComponentDef is the exact name of a ComponentDefinition.
	ComponentDef string `json:"componentDef"`
	// ServiceVersion, if it is set, must be that of the ComponentDefinition.
	ServiceVersion string `json:"serviceVersion,omitempty"`
	// ParametersDefs are the names of ParametersDefinitions.
	ParametersDefs []string     `json:"parametersDefs,omitempty"`
	Configs        []ConfigFile `json:"configs,omitempty"`
}

// ConfigFile describes one file of a template.
type ConfigFile struct {
	Name string `json:"name"`
	// TemplateName is an entry of the ComponentDefinition's configs. If it is empty, it is whichever has the file.
	TemplateName     string            `json:"templateName,omitempty"`
	FileFormatConfig *FileFormatConfig `json:"fileFormatConfig,omitempty"`
	// ReRenderResourceTypes are the changes of a component after which the file is rendered again.
	// +listType=set
	ReRenderResourceTypes []ReRenderResourceType `json:"reRenderResourceTypes,omitempty"`
}

// FileFormatConfig says how parameters are written in a file.
type FileFormatConfig struct {
	// +kubebuilder:validation:Enum=xml;ini;yaml;json;hcl;dotenv;toml;properties;redis;props-plus;props-ultra
	Format    string     `json:"format"`
	IniConfig *IniConfig `json:"iniConfig,omitempty"`
}

// IniConfig names the section that holds the parameters.
type IniConfig struct {
	SectionName string `json:"sectionName,omitempty"`
}

// ReRenderResourceType is a sort of change.
//
// +kubebuilder:validation:Enum=vscale;hscale;tls;shardingHScale
type ReRenderResourceType string

// The changes after which a file may be rendered again.
const (
	ReRenderOnResources ReRenderResourceType = "vscale"
	ReRenderOnReplicas  ReRenderResourceType = "hscale"
	ReRenderOnTLS       ReRenderResourceType = "tls"
	ReRenderOnShards    ReRenderResourceType = "shardingHScale"
)

// Describes reports whether the renderer is that of a ComponentDefinition.
func (s *ParamConfigRendererSpec) Describes(definition, serviceVersion string) bool {
	return s.ComponentDef == definition && (s.ServiceVersion == "" || s.ServiceVersion == serviceVersion)
}
