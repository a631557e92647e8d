package sandbox_test

import (
	"strings"
	"testing"

	"github.com/opslog/opslog/test/sandbox"
	"github.com/opslog/opslog/test/sandbox/node"
)

func TestCheckRollFindsUnsafeRolls(t *testing.T) {
	var (
		a        = node.Entry{Kind: node.PodDeleted, Pod: "a", Ready: 1}
		b        = node.Entry{Kind: node.PodDeleted, Pod: "b", Ready: 1}
		leading  = node.Entry{Kind: node.PodDeleted, Pod: "a", Ready: 1, Leader: true}
		bothDown = node.Entry{Kind: node.PodDeleted, Pod: "a"}
		handOver = node.Entry{Kind: node.ActionCalled, Action: "switchover", Ready: 2, Parameters: map[string]string{"KB_SWITCHOVER_CURRENT_NAME": "a"}}
	)
	for want, journal := range map[string]node.Journal{
		"":                     {b, handOver, a},
		"not each":             {b, b, handOver, a},
		"only 0 of 2":          {b, handOver, bothDown},
		"the leader was a":     {handOver, a, b},
		"while it led":         {b, handOver, leading},
		"without a switchover": {b, a, handOver},
	} {
		for i := range journal {
			journal[i].Seq = i + 1
		}
		err := sandbox.CheckRoll(journal, []string{"a", "b"}, "a")
		if (err == nil) != (want == "") || (err != nil && !strings.Contains(err.Error(), want)) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}
