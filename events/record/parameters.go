package record

import (
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	parametersv1 "github.com/opslog/opslog/apis/parameters/v1alpha1"
)

// The kinds in which an addon describes its configuration files. They are recorded as summaries.
const (
	KindParametersDefinition Kind = "ParametersDefinition.parameters.kubeblocks.io"
	KindConfigRenderer       Kind = "ParamConfigRenderer.parameters.kubeblocks.io"
)

// ConfigRenderer is the summary of a ParamConfigRenderer, which is its spec.
type ConfigRenderer = parametersv1.ParamConfigRendererSpec

// ParametersDefinition is the summary of a ParametersDefinition. Its schema can be large, so the executor reads that live.
type ParametersDefinition struct {
	FileName  string   `json:"fileName,omitempty"`
	HasSchema bool     `json:"hasSchema,omitempty"`
	Immutable []string `json:"immutable,omitempty"`
	// AutoReload says that the database reads the file again by itself.
	AutoReload bool `json:"autoReload,omitempty"`
	// NeedsReload says that the addon wants its reload action run even where the pods restart.
	NeedsReload bool `json:"needsReload,omitempty"`
	// Tools are those of the reload action, which the database's own containers may use too.
	Tools *parametersv1.ToolsSetup `json:"tools,omitempty"`
}

// ParameterChange is what a Reconfiguring asks of the Secret that holds a component's overrides. In a read, it is only judged.
type ParameterChange struct {
	// Parameters may have digests for values.
	Parameters []opsv1.ParameterPair     `json:"parameters"`
	Files      []parametersv1.ConfigFile `json:"files"`
	// Definitions names the ParametersDefinitions, and ConfigMaps those that hold the files now.
	Definitions []string `json:"definitions,omitempty"`
	ConfigMaps  []string `json:"configMaps"`
}

// Overrides names the Secret whose parameters are laid over rendered files.
type Overrides struct {
	Secret string `json:"secret"`
	// Edition counts the changes of its parameters. It is empty if the view has no such Secret.
	Edition string                    `json:"edition,omitempty"`
	Files   []parametersv1.ConfigFile `json:"files,omitempty"`
}

// ParameterChange returns the one that a step carries, or nil.
func (s Step) ParameterChange() *ParameterChange {
	if s.Content == nil {
		return nil
	}
	return s.Content.Parameters
}
