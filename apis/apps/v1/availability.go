package v1

import "strings"

// Availability says when a component counts as available.
type Availability struct {
	// WithPhases is a comma list of phases.
	WithPhases string `json:"withPhases,omitempty"`
	// WithRole is a role that some pod must have.
	WithRole  string             `json:"withRole,omitempty"`
	WithProbe *ProbeAvailability `json:"withProbe,omitempty"`
}

// ProbeAvailability judges a component by the results of its availableProbe.
type ProbeAvailability struct {
	TimeWindowSeconds int32 `json:"timeWindowSeconds,omitempty"`
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:pruning:PreserveUnknownFields
	// +kubebuilder:validation:Type=object
	Condition   *AvailableCondition `json:"condition,omitempty"`
	Description string              `json:"description,omitempty"`
}

// AvailableCondition is an expression over the pods' results, or a combination of several.
type AvailableCondition struct {
	AvailableExpression `json:",inline"`

	And []AvailableExpression `json:"and,omitempty"`
	Or  []AvailableExpression `json:"or,omitempty"`
	Not *AvailableExpression  `json:"not,omitempty"`
}

// AvailableExpression says of how many pods an assertion must hold.
type AvailableExpression struct {
	All      *ProbeAssertion `json:"all,omitempty"`
	Any      *ProbeAssertion `json:"any,omitempty"`
	None     *ProbeAssertion `json:"none,omitempty"`
	Majority *ProbeAssertion `json:"majority,omitempty"`
}

// ProbeAssertion is a test of one pod's result, or a combination of several.
type ProbeAssertion struct {
	ActionAssertion `json:",inline"`

	And []ActionAssertion `json:"and,omitempty"`
	Or  []ActionAssertion `json:"or,omitempty"`
	Not *ActionAssertion  `json:"not,omitempty"`
	// Strict asks that every replica has a result.
	Strict bool `json:"strict,omitempty"`
}

// ActionAssertion is a test of an action's result.
type ActionAssertion struct {
	Succeed *bool          `json:"succeed,omitempty"`
	Stdout  *OutputMatcher `json:"stdout,omitempty"`
	Stderr  *OutputMatcher `json:"stderr,omitempty"`
}

// OutputMatcher is a test of what an action printed.
type OutputMatcher struct {
	EqualTo  *string `json:"equalTo,omitempty"`
	Contains *string `json:"contains,omitempty"`
}

// Passes reports whether what an action printed is as the assertion says. Succeed plays no part.
func (a *ActionAssertion) Passes(stdout, stderr string) bool {
	return a.Stdout.matches(stdout) && a.Stderr.matches(stderr)
}

func (m *OutputMatcher) matches(text string) bool {
	if m == nil {
		return true
	}
	equal := m.EqualTo == nil || text == *m.EqualTo
	return equal && (m.Contains == nil || strings.Contains(text, *m.Contains))
}
