package cluster

import (
	"fmt"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestPlanReadsAnOpAsPeopleTypeIt(t *testing.T) {
	read := func(kind, changes string) (string, error) {
		cmd := &cobra.Command{}
		cmd.SetIn(strings.NewReader("apiVersion: operations.kubeblocks.io/v1alpha1\nkind: " + kind +
			"\nmetadata: {name: grow}\nspec: {horizontalScaling: [{scaleOut: {replicaChanges: " + changes + "}}]}"))
		op, err := readOp(cmd, "-")
		if err != nil {
			return "", err
		}
		return op.GetKind(), nil
	}
	for _, typed := range []string{"OpsRequest", "opsrequest", "OPSREQUEST"} {
		if kind, err := read(typed, "1"); kind != "OpsRequest" {
			t.Errorf("%s: %q, %v", typed, kind, err)
		}
	}
	const want = `OpsRequest/grow cannot be read: spec.horizontalScaling[0].scaleOut.replicaChanges is the text "1"; write it without quotes`
	if _, err := read("OpsRequest", `"1"`); fmt.Sprint(err) != want {
		t.Errorf("a quoted number: %v", err)
	}
}

// A selector that lacks its matchLabels would be read as one that picks every Cluster.
func TestPlanRefusesUnknownFieldsOfARollout(t *testing.T) {
	for spec, want := range map[string]string{
		"{selector: {engine: mysql}, template: {spec: {type: Stop}}}":                  "no field spec.selector.engine",
		"{selector: {}, maxfailures: 2, template: {metadata: {}, spec: {type: Stop}}}": "no field spec.maxfailures, spec.template.metadata",
		"{requests: [{cluster: a, spec: {type: Stop}}]}":                               "no field spec.requests[0].cluster",
		"{selector: {}, template: {spec: {type: Stop, keptByTheServer: true}}}":        "<nil>",
		"{requests: [{clusterName: a, spec: {type: Stop, keptByTheServer: true}}]}":    "<nil>",
	} {
		cmd := &cobra.Command{}
		cmd.SetIn(strings.NewReader("apiVersion: opslog.io/v1\nkind: opsrollout\nmetadata: {name: all}\nspec: " + spec))
		if _, err := readOp(cmd, "-"); !strings.HasSuffix(fmt.Sprint(err), want) {
			t.Errorf("%s: %v", spec, err)
		}
	}
}
