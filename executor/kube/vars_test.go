package kube

import (
	"strings"
	"testing"

	"github.com/opslog/opslog/events/convert"
	"github.com/opslog/opslog/events/record"
)

func TestExpressions(t *testing.T) {
	a := &Actor{converter: filler{Converter: convert.New([]byte("key"))}}
	for _, c := range []struct{ expression, want, refusal string }{
		{expression: `{{ .FIRST }} {{ .LATER }} {{ .WITH_DASH }}`, want: "ONE raw dash"},
		{expression: `{{ if index . "V" }}set{{ else }}unset{{ end }}`, want: "unset"},
		{expression: `{{ if ne (index . "V") "" }}{{ .V }}{{ else }}unset{{ end }}`, want: "unset"},
		{expression: `{{ .REFERS }} $(FIRST) $$(FIRST) $(OTHER)`, want: "raw! ONE $(FIRST) $(OTHER)"},
		{expression: `{{ range splitList "," "a,b" }}{{ . }}:1 {{ end }}`, want: "a:1 b:1 "},
		{expression: `{{ .V }}`, refusal: `the expression of var V: `},
		{expression: `{{ env "HOME" }}`, refusal: `the expression of var V: `},
	} {
		got, err := a.evaluate(t.Context(), record.Step{}, record.Expression{Name: "V", Vars: []record.Var{
			{Name: "FIRST", Value: "one", Expression: "{{ upper .FIRST }}"},
			{Name: "WITH-DASH", Value: "dash"},
			{Name: "V", Unset: true, Expression: c.expression},
			{Name: "REFERS", Value: "$(LATER)"},
			{Name: "LATER", Value: "raw", Expression: "{{ .LATER }}!"},
		}})
		if got != c.want || (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("%s: got %q, %v", c.expression, got, err)
		}
	}
}
