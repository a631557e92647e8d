package realnode

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/opslog/opslog/executor/explain"
)

// why returns the items of opslog why. It leaves the processor to the virtual machine for a while first.
func (n *node) why(args ...string) ([]explain.Item, error) {
	time.Sleep(2 * time.Second)
	r := n.TryOpslog(append([]string{"why", "-n", n.Namespace, "-o", "json"}, args...)...)
	var answer explain.Answer
	if r.Status != 0 || json.Unmarshal([]byte(r.Stdout), &answer) != nil {
		return nil, errors.New(r.Output())
	}
	return answer.Items, nil
}

// awaitWhy waits until the first wait of an op or of cluster/NAME, as "object reason detail advice", matches a pattern.
func (n *node) awaitWhy(subject, pattern string, flags ...string) (item explain.Item) {
	n.T.Helper()
	n.Eventually(fmt.Sprintf("why %s to begin with %q", subject, pattern), func() error {
		items, err := n.why(append(flags, subject)...)
		if len(items) == 1 && items[0].Ending != nil {
			n.T.Fatalf("%s is %s", subject, items[0].Phase)
		}
		if len(items) != 1 || len(items[0].Waits) == 0 {
			return fmt.Errorf("it says %+v (%w)", items, err)
		}
		item = items[0]
		if w := item.Waits[0]; !regexp.MustCompile(pattern).MatchString(fmt.Sprint(w.Object, " ", w.Reason, " ", w.Detail, " ", w.Next)) {
			return errors.New("it says " + item.Summary)
		}
		return nil
	})
	n.T.Log("\n" + n.Opslog(append([]string{"why", subject}, flags...)...))
	return item
}

// awaitLogTail waits until why shows a line of a container's log that has these words.
func (n *node) awaitLogTail(subject, words string) {
	n.T.Helper()
	line := regexp.MustCompile(`(?m)^ +\| .*` + words)
	n.Eventually("why to show the container's log", func() error {
		time.Sleep(2 * time.Second) // The virtual machine needs the processor.
		if said := n.Opslog("why", subject); !line.MatchString(said) {
			return errors.New(said)
		}
		return nil
	})
}

// awaitCalm waits until why has nothing to say of the namespace, and the pods bear it out.
func (n *node) awaitCalm() {
	n.T.Helper()
	n.Eventually("nothing to wait", func() error {
		items, err := n.why()
		if len(items) > 0 {
			return errors.New(items[0].Name + ": " + items[0].Summary)
		}
		if phases := n.Kubectl("get", "clusters", "-o", `jsonpath={.items[?(@.status.phase!="Running")].metadata.name}`); phases != "" {
			return errors.New("not Running: " + phases)
		}
		return err
	})
	n.Kubectl("wait", "pods", "--all", "--for", "condition=Ready", "--timeout", "1m")
}
