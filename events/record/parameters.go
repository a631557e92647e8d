package record

import parametersv1 "github.com/opslog/opslog/apis/parameters/v1alpha1"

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
}
