package addons

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// restWindow outlasts KubeBlocks' delay before it tries something again.
const restWindow = 2 * time.Second

// A rest is a time in which none of KubeBlocks' own objects changed.
type rest struct {
	versions string
	since    time.Time
}

// checkKubeBlocksRests says what KubeBlocks has yet to do. Its Cluster is Running between the steps of a change, and
// several controllers hand work to each other with no condition that says when the last is done.
func (c *course) checkKubeBlocksRests() error {
	if c.manager == nil {
		return nil
	}
	var versions string
	for _, o := range append(c.list("apps", "Component"), c.list("workloads", "InstanceSet")...) {
		var status struct{ ObservedGeneration, Replicas, UpdatedReplicas int64 }
		must(c.t, recode(o.Object["status"], &status))
		joining := strings.Contains(fmt.Sprint(o.GetAnnotations()), `"memberJoined":false`)
		if joining || status.ObservedGeneration != o.GetGeneration() || status.UpdatedReplicas != status.Replicas {
			return fmt.Errorf("the %s %s is being updated", o.GetKind(), o.GetName())
		}
		versions += " " + o.GetResourceVersion()
	}
	if versions != c.resting.versions {
		c.resting = rest{versions, time.Now()}
	}
	if time.Since(c.resting.since) < restWindow {
		return errors.New("KubeBlocks keeps changing its objects")
	}
	return nil
}

func (c *course) list(group, kind string) []unstructured.Unstructured {
	list := &unstructured.UnstructuredList{Object: fields{"apiVersion": group + ".kubeblocks.io/v1", "kind": kind + "List"}}
	must(c.t, c.Client.List(c.ctx, list, client.InNamespace(c.namespace)))
	return list.Items
}

// lacksSomething matches the warnings about what the test will never provide.
var lacksSomething = regexp.MustCompile(`Backup\.dataprotection.* not found|no matched component definition`)

func (c *course) checkKubeBlocksRefuses() error {
	if c.manager == nil {
		return nil
	}
	if found := lacksSomething.FindString(strings.Join(c.warnings(), "\n")); found != "" {
		return refusal{errors.New(found)}
	}
	return nil
}

func (c *course) warnings() (lines []string) {
	events, err := c.Clientset.CoreV1().Events(c.namespace).List(c.ctx, metav1.ListOptions{FieldSelector: "type=Warning,reason!=Unhealthy"})
	must(c.t, err)
	for _, e := range events.Items {
		lines = append(lines, e.Message)
	}
	return lines
}

// diagnosis returns what the side itself says is wrong.
func (c *course) diagnosis() string {
	if c.manager == nil {
		return c.With(c.t).TryOpslog("why", "-n", c.namespace).Output()
	}
	lines, errorsLogged := c.warnings(), []string(nil)
	for line := range bytes.Lines(c.manager.Log()) {
		var entry struct{ Namespace, Msg, Error string }
		if !bytes.Contains(line, []byte("error")) || json.Unmarshal(line, &entry) != nil || entry.Namespace != c.namespace {
			continue
		}
		// It logs what it only tries again as information.
		if entry.Error != "" || strings.HasPrefix(entry.Msg, "build error") {
			errorsLogged = append(errorsLogged, cmp.Or(entry.Error, entry.Msg))
		}
	}
	for _, o := range append(c.list("apps", "Cluster"), c.list("apps", "Component")...) {
		var status struct{ Conditions []metav1.Condition }
		must(c.t, recode(o.Object["status"], &status))
		for _, condition := range status.Conditions {
			if condition.Status == metav1.ConditionFalse {
				lines = append(lines, condition.Message)
			}
		}
	}
	lines = append(lines, errorsLogged[max(0, len(errorsLogged)-3):]...)
	lines = slices.DeleteFunc(lines, func(line string) bool { return strings.Contains(line, "the object has been modified") })
	slices.Sort(lines)
	return strings.Join(slices.Compact(lines), "\n")
}
