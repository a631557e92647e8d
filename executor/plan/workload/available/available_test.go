package available_test

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/executor/plan/workload/available"
)

func definition(t *testing.T, spec string) *appsv1.ComponentDefinition {
	var def appsv1.ComponentDefinition
	if err := yaml.UnmarshalStrict([]byte(spec), &def.Spec); err != nil {
		t.Fatal(err)
	}
	return &def
}

func TestConditions(t *testing.T) {
	const green, failed = "{stdout: {contains: green}}", "{succeed: false}"
	for _, c := range []struct {
		condition string
		// Each has what the pods of three printed, and "-" for a failure.
		yes, no []string
	}{
		{"null", []string{"a b c"}, []string{"", "a b", "a b -"}},
		{"{all: " + green + "}", []string{"green evergreen"}, []string{"", "green red"}},
		{"{any: {stdout: {equalTo: green}, strict: true}}", []string{"red green -"}, []string{"green", "evergreen red red"}},
		{"{none: " + failed + "}", []string{"a", "a b c"}, []string{"a -"}},
		{"{majority: {succeed: true}}", []string{"a b", "a - b"}, []string{"a", "a - -"}},
		{"{and: [{any: " + green + "}, {none: {stdout: {contains: red}}}]}", []string{"green blue"}, []string{"green red", "blue"}},
		{"{or: [{all: " + green + "}, {any: " + failed + "}]}", []string{"green", "red -"}, []string{"green red"}},
		{"{not: {any: " + failed + "}}", []string{"a"}, []string{"a -"}},
		{"{all: {or: [" + green + ", " + failed + "]}}", []string{"green -"}, []string{"red -"}},
		{"{all: {and: [" + green + ", {stdout: {contains: ever}}]}}", []string{"evergreen"}, []string{"green"}},
		{"{all: {not: " + green + "}}", []string{"red -"}, []string{"red green"}},
	} {
		def := definition(t, "{lifecycleActions: {availableProbe: {}}, available: {withRole: x, withProbe: {condition: "+c.condition+"}}}")
		for want, cases := range map[bool][]string{true: c.yes, false: c.no} {
			for _, outputs := range cases {
				component := available.Component{Replicas: 3}
				for output := range strings.FieldsSeq(outputs) {
					result := available.Result{Failed: output == "-"}
					for i, test := range available.OutputTests(def) {
						if test.Passes(output, "") {
							result.Passed += " " + strconv.Itoa(i)
						}
					}
					component.Results = append(component.Results, result)
				}
				if why := available.WhyNot(def, component); (why == "") != want {
					t.Errorf("%s of %q: got %q, want available: %t", c.condition, outputs, why, want)
				}
			}
		}
	}
}

func TestPhasesAndRoles(t *testing.T) {
	updating := available.Component{Phase: appsv1.ComponentUpdating, Roles: []string{"follower"}}
	for rule, want := range map[string]string{
		"null":                             "its phase is Updating",
		"{withPhases: 'Running,updating'}": "",
		"{withRole: Follower}":             "",
		"{withPhases: Updating, withRole: leader}": "no pod has the role leader",
		"{withPhases: Failed, withRole: follower}": "its phase is Updating",
	} {
		if got := available.WhyNot(definition(t, "available: "+rule), updating); got != want {
			t.Errorf("%s: got %q, want %q", rule, got, want)
		}
	}
}

func TestWindow(t *testing.T) {
	for spec, want := range map[string]time.Duration{
		"lifecycleActions: {availableProbe: {}}":                 2 * time.Minute,
		"lifecycleActions: {availableProbe: {periodSeconds: 1}}": 30 * time.Second,
		"available: {withProbe: {timeWindowSeconds: 7}}":         7 * time.Second,
	} {
		if got := available.Window(definition(t, spec)); got != want {
			t.Errorf("%s: got %s, want %s", spec, got, want)
		}
	}
}
