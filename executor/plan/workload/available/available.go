// Package available judges whether a component is available, by its definition's rule.
//
// It is not a supported API.
package available

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
)

// Component is what is known of a component or a shard.
type Component struct {
	Phase    appsv1.ComponentPhase
	Replicas int
	// Roles are those that its pods have.
	Roles []string
	// Results has the latest result of the availableProbe of each pod that has one.
	Results []Result
}

// Result is that of one pod's probe.
type Result struct {
	Failed bool
	// Passed holds the indexes, with spaces between, of the OutputTests that the output passed.
	Passed string
}

// Declared reports whether a definition has a rule of its own. Without one, available is Running.
func Declared(def *appsv1.ComponentDefinition) bool {
	return def != nil && (def.Spec.Available != nil || probe(def) != nil)
}

func probe(def *appsv1.ComponentDefinition) *appsv1.Probe {
	return cmp.Or(def.Spec.LifecycleActions, &appsv1.LifecycleActions{}).AvailableProbe
}

// withProbe returns the rule for the probe's results, with its defaults, or nil if they do not count.
func withProbe(def *appsv1.ComponentDefinition) *appsv1.ProbeAvailability {
	var rule appsv1.ProbeAvailability
	switch own := def.Spec.Available; {
	case own != nil && own.WithProbe != nil:
		rule = *own.WithProbe
	case own != nil || probe(def) == nil:
		return nil
	}
	if rule.Condition == nil {
		rule.Condition = &appsv1.AvailableCondition{}
		rule.Condition.All = &appsv1.ProbeAssertion{ActionAssertion: appsv1.ActionAssertion{Succeed: new(true)}, Strict: true}
	}
	return &rule
}

// shortestWindow is twice the shortest time between two reports of KubeBlocks' sidecar.
const shortestWindow = 30 * time.Second

// Window returns for how long the last result of a sidecar that has fallen silent still counts.
func Window(def *appsv1.ComponentDefinition) time.Duration {
	if rule := withProbe(def); rule != nil && rule.TimeWindowSeconds > 0 {
		return time.Duration(rule.TimeWindowSeconds) * time.Second
	}
	return max(shortestWindow, 2*cmp.Or(probe(def), &appsv1.Probe{}).Period())
}

// OutputTests returns the tests of the probe's output, which the sidecar applies.
func OutputTests(def *appsv1.ComponentDefinition) (tests []appsv1.ActionAssertion) {
	rule := withProbe(def)
	if rule == nil || probe(def) == nil {
		return nil
	}
	c := rule.Condition
	for _, e := range slices.Concat([]appsv1.AvailableExpression{c.AvailableExpression}, c.And, c.Or, listed(c.Not)) {
		for _, a := range slices.Concat(listed(e.All), listed(e.Any), listed(e.None), listed(e.Majority)) {
			for _, test := range slices.Concat([]appsv1.ActionAssertion{a.ActionAssertion}, a.And, a.Or, listed(a.Not)) {
				if test.Stdout != nil || test.Stderr != nil {
					tests = append(tests, test)
				}
			}
		}
	}
	return tests
}

func listed[T any](value *T) []T {
	if value == nil {
		return nil
	}
	return []T{*value}
}

// WhyNot says why a component is not available. It is empty if it is.
func WhyNot(def *appsv1.ComponentDefinition, c Component) string {
	if rule := withProbe(def); rule != nil {
		if (judge{c, OutputTests(def)}).condition(rule.Condition) {
			return ""
		}
		return fmt.Sprintf("the results of its availableProbe, from %d of %d pods, do not meet the condition", len(c.Results), c.Replicas)
	}
	rule := *cmp.Or(def.Spec.Available, &appsv1.Availability{})
	if rule.WithRole == "" {
		rule.WithPhases = cmp.Or(rule.WithPhases, string(appsv1.ComponentRunning))
	}
	if rule.WithPhases != "" && !containsFold(strings.Split(rule.WithPhases, ","), string(c.Phase)) {
		return "its phase is " + string(c.Phase)
	}
	if rule.WithRole != "" && !containsFold(c.Roles, rule.WithRole) {
		return "no pod has the role " + rule.WithRole
	}
	return ""
}

func containsFold(words []string, word string) bool {
	return slices.ContainsFunc(words, func(other string) bool { return strings.EqualFold(strings.TrimSpace(other), word) })
}

// A judge applies a condition. Of the fields of each part, only the first that is set counts, in KubeBlocks' order.
type judge struct {
	Component
	tests []appsv1.ActionAssertion
}

func (j judge) condition(c *appsv1.AvailableCondition) bool {
	switch {
	case len(c.And) > 0:
		return count(c.And, j.expression) == len(c.And)
	case len(c.Or) > 0:
		return count(c.Or, j.expression) > 0
	case c.Not != nil:
		return !j.expression(*c.Not)
	}
	return j.expression(c.AvailableExpression)
}

func (j judge) expression(e appsv1.AvailableExpression) bool {
	a := cmp.Or(e.All, e.Any, e.None, e.Majority)
	if a == nil {
		return true
	}
	passing := count(j.Results, func(r Result) bool { return j.assertion(a, r) })
	switch {
	case a == e.Majority:
		return 2*passing > j.Replicas
	case len(j.Results) == 0, a.Strict && len(j.Results) != j.Replicas:
		return false
	case a == e.All:
		return passing == len(j.Results)
	case a == e.Any:
		return passing > 0
	}
	return passing == 0
}

func (j judge) assertion(a *appsv1.ProbeAssertion, r Result) bool {
	passes := func(test appsv1.ActionAssertion) bool { return j.passes(test, r) }
	switch {
	case a.ActionAssertion != appsv1.ActionAssertion{}:
		return passes(a.ActionAssertion)
	case len(a.And) > 0:
		return count(a.And, passes) == len(a.And)
	case len(a.Or) > 0:
		return count(a.Or, passes) > 0
	case a.Not != nil:
		return !passes(*a.Not)
	}
	return true
}

func (j judge) passes(test appsv1.ActionAssertion, r Result) bool {
	if test.Succeed != nil && *test.Succeed == r.Failed {
		return false
	}
	i := slices.IndexFunc(j.tests, func(other appsv1.ActionAssertion) bool { return reflect.DeepEqual(other, test) })
	return i < 0 || slices.Contains(strings.Fields(r.Passed), strconv.Itoa(i))
}

func count[T any](all []T, holds func(T) bool) (n int) {
	for _, one := range all {
		if holds(one) {
			n++
		}
	}
	return n
}
