package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/yaml"

	opsv1alpha1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox/node"
	"github.com/opslog/opslog/test/scenarios/standard"
)

// A standardCluster is the one that scenarios start from, on a real API server.
type standardCluster struct {
	*harness.Env
	harness.Database
	// mark is where the node's journal stood once it was Running.
	mark int
}

var standardDefinitions sync.Once

// createStandard takes the YAML of a standard.Changes.
func createStandard(e *harness.Env, changes string) standardCluster {
	e.T.Helper()
	standardDefinitions.Do(func() { e.Put(string(standard.Definitions)) })
	c := standardCluster{Env: e, Database: harness.Database{Cluster: "c", Component: "db"}}
	var parsed standard.Changes
	if e.Must(yaml.UnmarshalStrict([]byte(changes), &parsed)); parsed.Shards > 0 {
		c.Component = "s"
	}
	c.put(standard.Cluster("c", parsed))
	e.AwaitPhase(c.Database, "Running")
	c.mark = e.Node.Mark()
	return c
}

func (c standardCluster) put(manifest standard.Fields, err error) {
	c.T.Helper()
	c.Must(err)
	text, err := json.Marshal(manifest)
	c.Must(err)
	c.Put(string(text))
}

// submit takes the inside of a spec, written as in a scenario.
func (c standardCluster) submit(name, spec string) string {
	c.T.Helper()
	c.put(standard.Op(name, "c", c.Component, "{"+spec+"}"))
	return name
}

// awaitShown waits until the op's status, and opslog why, give this cause.
func (c standardCluster) awaitShown(op, progress, reason string, words ...string) {
	c.T.Helper()
	c.Eventually(op+" to show "+reason, func() error {
		status := c.Op(op).Status
		shown := meta.FindStatusCondition(status.Conditions, opsv1alpha1.ConditionWaiting)
		if status.Progress != progress || shown == nil || shown.Reason != reason {
			return fmt.Errorf("its status is %+v", status)
		}
		return says(shown.Message, words)
	})
	c.AwaitWait(op, reason, "")
}

// awaitEnding waits until the op has ended in a phase, for a cause that has these words.
func (c standardCluster) awaitEnding(op string, phase opsv1alpha1.OpsPhase, words ...string) {
	c.T.Helper()
	conditions := c.AwaitOp(op, phase).Status.Conditions
	c.Must(says(conditions[len(conditions)-1].Message, words))
}

func says(text string, words []string) error {
	for _, word := range words {
		if !strings.Contains(text, word) {
			return fmt.Errorf("%q does not say %q", text, word)
		}
	}
	return nil
}

// wantTouched names the pods that were deleted or resized, in order.
func (c standardCluster) wantTouched(pods ...string) {
	c.T.Helper()
	equal(c.T, "pods touched", c.Journal(c.mark).Kind(node.PodDeleted, node.PodResized).Pods(), pods)
}

// rollOrder is the order of a healthy roll: followers from the highest ordinal, and then the leader.
func (c standardCluster) rollOrder() (order []string) {
	leader := c.Leader(c.Database)
	for i := 2; i >= 0; i-- {
		if c.Pod(i) != leader {
			order = append(order, c.Pod(i))
		}
	}
	return append(order, leader)
}

func (c standardCluster) get(objects, jsonPath string) string {
	c.T.Helper()
	return c.Kubectl("get", objects, "-o", "jsonpath="+jsonPath)
}
