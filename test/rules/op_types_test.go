package rules

import (
	"os"
	"regexp"
	"slices"
	"testing"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/executor/plan/ops"
)

// These lists cannot be derived from the planner's, since they are not Go code.
func TestEveryListOfOpTypesIsThePlanners(t *testing.T) {
	const api = "apis/operations/v1alpha1/opsrequest.go"
	for _, list := range []struct {
		what, file, pattern string
		want                []opsv1.OpsType
	}{
		{"the Enum marker of OpsType", api, `Enum=(.*)\ntype OpsType`, ops.Types()},
		{"the rule on self.cancel", api, `!self.cancel \|\| self.type in \[(.*?)\]`, ops.Cancellable()},
		{"opTypes", "cmd/internal/server/web/page/js/parts.js", `(?s)const opTypes = \[(.*?)\]`, ops.Types()},
	} {
		text, err := os.ReadFile("../../" + list.file)
		if err != nil {
			t.Fatal(err)
		}
		var got []opsv1.OpsType
		if found := regexp.MustCompile(list.pattern).FindSubmatch(text); found != nil {
			for _, name := range regexp.MustCompile(`\w+`).FindAll(found[1], -1) {
				got = append(got, opsv1.OpsType(name))
			}
		}
		slices.Sort(got)
		if slices.Sort(list.want); !slices.Equal(got, list.want) {
			t.Errorf("%s in %s lists %v, and should list %v", list.what, list.file, got, list.want)
		}
	}
}
