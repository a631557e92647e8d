package record

import "fmt"

// KindOpsDefinition is recorded in full.
const KindOpsDefinition Kind = "OpsDefinition.operations.kubeblocks.io"

// The verbs that only Custom ops have. Such a step has no Body: its Content.Custom says what to do.
const (
	// VerbCheck reads live objects, and fails if they do not pass.
	VerbCheck Verb = "check"
	// VerbModify applies the patch of a resourceModifier action, unless the object shows that it was applied.
	VerbModify Verb = "modify"
)

// The classes of failure that only the steps of Custom ops have.
const (
	// FailureInvalid means that the step can never work.
	FailureInvalid FailureClass = "invalid"
	// FailureUnmet means that a check was made, and did not pass yet. Of a create, it means that the task has run before.
	FailureUnmet FailureClass = "unmet"
)

// Check is what a step of VerbCheck judges.
type Check string

// The checks.
const (
	CheckParameters    Check = "parameters"
	CheckPreconditions Check = "preconditions"
	CheckCompletion    Check = "completion"
)

// CustomStep is the part of a step that needs what the log does not hold: a Custom op's parameters, and a pod's variables.
type CustomStep struct {
	// Op and Definition are read live, and the step is stale unless they have these generations.
	Op                   Ref    `json:"op"`
	Generation           int64  `json:"generation"`
	Definition           string `json:"definition"`
	DefinitionGeneration int64  `json:"definitionGeneration"`

	Check Check `json:"check,omitempty"`
	// Component and Action are empty in a check that is about all of them.
	Component string `json:"component,omitempty"`
	Action    string `json:"action,omitempty"`
	// Pod is the member from which a new Job or pod borrows variables and volumes.
	Pod string `json:"pod,omitempty"`
	// Workloads name the Components that preconditions are about, where KubeBlocks makes those.
	Workloads []string `json:"workloads,omitempty"`
}

// Key tells apart the steps that have one verb and target.
func (s *CustomStep) Key() string {
	return fmt.Sprintf("%s %s/%s %d/%d", s.Check, s.Component, s.Action, s.Generation, s.DefinitionGeneration)
}

// Custom returns the step's CustomStep, or nil.
func (s Step) Custom() *CustomStep {
	if s.Content == nil {
		return nil
	}
	return s.Content.Custom
}

// ToolsName is that of the init container and the volume with which an action gets kubectl.
const ToolsName = "ops-utils"

// Tools is how the pods of Custom ops get kubectl.
type Tools struct {
	// Image has /usr/bin/kubectl and a shell.
	Image       string   `json:"image,omitempty"`
	PullPolicy  string   `json:"pullPolicy,omitempty"`
	PullSecrets []string `json:"pullSecrets,omitempty"`
	// The pod of an exec action runs in Namespace as Account, unless its op names an account.
	Namespace string `json:"namespace,omitempty"`
	Account   string `json:"account,omitempty"`
}
