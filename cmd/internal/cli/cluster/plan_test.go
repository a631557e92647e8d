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
