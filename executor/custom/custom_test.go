package custom

import (
	"context"
	"errors"
	"reflect"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/yaml"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
)

func fromYAML[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func TestAnExpressionIsBounded(t *testing.T) {
	for _, expression := range []string{
		`{{ range 1000000000 }}{{ end }}`,
		`{{ range 9000 }}{{ range 9000 }}{{ continue }}{{ end }}{{ end }}`,
		`{{ define "a" }}{{ template "a" }}{{ template "a" }}{{ end }}{{ template "a" }}`,
		`{{ $x := "xx" }}{{ range 100 }}{{ $x = print $x $x }}{{ end }}`,
		`{{ $x := "<<" }}{{ range 100 }}{{ $x = html $x $x }}{{ end }}`,
		`{{ $x := printf "%999999d" 1 }}`,
		`{{ range 5000 }}a very long line of text{{ end }}`,
	} {
		if result, err := evaluate(expression, nil, nil); err == nil {
			t.Errorf("%s yields %.20q", expression, result)
		}
	}
}

func TestAParameterIsNoPartOfAnExpression(t *testing.T) {
	for _, text := range []string{`" }}true{{ "`, "`", `*/}}true{{/*`, `{{ true }}`, `$(p)`, "opslogParameter0_", "a\nb"} {
		arguments := map[string]argument{"p": {text, text}}
		for expression, want := range map[string]string{
			`{{ eq .a "$(p)" }}`: "true", "{{ eq .a `$(p)` }}": "true", `{{ eq .a $(p) }}`: "true", `{{ eq .b "$(p)" }}`: "false",
			`{{ if eq .a (print "$(p)") }}true{{ end }}`: "true", `{{/* $(p) */}}false`: "false", `$(p)`: text, `$(q)`: "$(q)",
		} {
			if got, err := evaluate(expression, map[string]any{"a": text, "b": "x"}, arguments); got != want || err != nil {
				t.Errorf("%s with %q yields %q, %v", expression, text, got, err)
			}
		}
	}
}

func TestOnlyAScriptLimitsWhatAParameterMayHold(t *testing.T) {
	for line, want := range map[string]bool{
		`[sh, -c, "echo $(p)"]`: true, `[bash, -ec, $(p)]`: true, `[mysql, -e, $(p)]`: true, `[mongosh, --eval=$(p)]`: true,
		`[run, "a; $(p)"]`: true, `[sh, -c, "echo $$$(p)"]`: true,
		`[tool, $(p)]`: false, `[tool, --name=$(p)]`: false, `[sh, -c, 'echo "$1"', sh, $(p)]`: false,
		`[sh, -c, "echo $$(p) $p $(other)"]`: false,
	} {
		if got := pastedIntoScript(fromYAML[[]string](t, line), "p"); got != want {
			t.Errorf("%s: got %t", line, got)
		}
	}
}

func TestAVerdictNeverQuotesAValue(t *testing.T) {
	definition := fromYAML[opsv1.OpsDefinition](t,
		`spec: {actions: [], parametersSchema: {openAPIV3Schema: {additionalProperties: false, properties: {
  a: {type: integer}, b: {type: number}, c: {type: boolean}, d: {type: string, format: date}, e: {enum: [x]}, f: {pattern: "^x$"},
  g: {maxLength: 2}, h: {type: array, items: {type: integer}}, i: {type: object}, j: {type: array, items: {enum: [x]}}}}}}`)
	for name := range strings.SplitSeq("a b c d e f g h i j undeclared", " ") {
		entry := opsv1.CustomComponent{ComponentName: "db", Parameters: []opsv1.CustomParameter{{Name: name, Value: "swordfish"}}}
		err := CheckParameters(&definition, &opsv1.CustomOps{Components: []opsv1.CustomComponent{entry}})
		verdict, _ := errors.AsType[*Error](err)
		if verdict == nil || verdict.Class != record.FailureInvalid || strings.Contains(err.Error(), "swordfish") {
			t.Errorf("parameter %s: %v", name, err)
		}
	}
}

// objects is an API that holds these, and may not read the Secrets whose names begin with "closed".
type objects map[string]map[string]any

func (o objects) Get(_ context.Context, ref record.Ref) (map[string]any, error) {
	if strings.HasPrefix(ref.Name, "closed") {
		return nil, apierrors.NewForbidden(corev1.Resource("secrets"), ref.Name, errors.New("no right"))
	}
	return o[ref.String()], nil
}

func (objects) Patch(context.Context, record.Ref, []byte) error { return errors.ErrUnsupported }

func (objects) HasEvents(context.Context, record.Ref) (bool, error) { return false, nil }

func TestAVariableIsBorrowedAsTheMemberHasIt(t *testing.T) {
	api := fromYAML[objects](t, `{ConfigMap/first: {data: {A: old, COST: $$5}}, ConfigMap/second: {data: {A: new}},
  Secret/open: {data: {A: eA==}}}`)
	s := &liveStep{Runner: Runner{API: api}, CustomStep: &record.CustomStep{}}
	const secret = "{valueFrom: {secretKeyRef: {key: A, name: "
	for _, c := range []struct{ container, name, want string }{
		{`env: [{name: A, value: own}], envFrom: [{configMapRef: {name: first}}]`, "A", `[{name: A, value: own}]`},
		{`env: [{name: A, valueFrom: {fieldRef: {fieldPath: "metadata.labels['a.b/c']"}}}]`, "A", `[{value: label}]`},
		{`env: [{name: A, valueFrom: {fieldRef: {fieldPath: status.podIPs}}}]`, "A", `[{value: "192.0.2.1,2001:db8::1"}]`},
		{`envFrom: [{configMapRef: {name: first}}, {configMapRef: {name: second}}]`, "A", `[{value: new}]`},
		{`envFrom: [{prefix: P_, configMapRef: {name: first}}]`, "P_COST", `[{value: $$$$5}]`},
		{`envFrom: [{configMapRef: {name: first}}, {secretRef: {name: open}}]`, "A", `[` + secret + `open}}}]`},
		{`envFrom: [{secretRef: {name: closed}}]`, "A", `[` + secret + `closed}}}]`},
		{`envFrom: [{configMapRef: {name: first}}, {secretRef: {name: closed}}]`, "A",
			`[{value: old}, ` + secret + `closed, optional: true}}}]`},
		{`envFrom: [{configMapRef: {name: first}}]`, "B", `null`},
	} {
		member := fromYAML[corev1.Pod](t, `{metadata: {labels: {a.b/c: label}}, status: {podIPs: [{ip: 192.0.2.1}, {ip: "2001:db8::1"}]},
  spec: {containers: [{name: db, `+c.container+`}]}}`)
		got, err := s.variable(t.Context(), &member,
			opsv1.OpsEnvVar{ValueFrom: opsv1.OpsVarSource{EnvRef: &opsv1.EnvVarRef{EnvName: c.name}}})
		if want := fromYAML[[]corev1.EnvVar](t, c.want); !reflect.DeepEqual(got, want) || (err != nil) != (want == nil) {
			t.Errorf("%s: got %v, %v", c.container, got, err)
		}
	}
}
