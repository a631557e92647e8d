package realnode

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"

	trail "github.com/opslog/opslog/executor/audit"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
)

// plugin reads an op's history with nothing but a kubeconfig, as an administrator, a tenant and a stranger.
func plugin(n *node, notes, op string) {
	next := regexp.MustCompile(`kubectl opslog .*`).FindString(notes)
	if r := n.tryKubectl(strings.Fields(next)[1:]...); r.Status != 0 {
		n.T.Errorf("%s, from the chart's notes:\n%s", next, r.Output())
	}
	tenant, err := n.AddUser("tenant")
	n.Must(err)
	stranger, err := n.AddUser("stranger")
	n.Must(err)
	n.Kubectl("create", "role", "reader", "--verb", "list", "--resource", "opsrequests")
	n.Kubectl("create", "rolebinding", "reader", "--role", "reader", "--user", "tenant")

	for _, command := range [][]string{{"why", op}, {"timeline", op}, {"audit"}} {
		for kubeconfig, reads := range map[string]bool{n.Kubeconfig: true, tenant.Kubeconfig: true, stranger.Kubeconfig: false} {
			r := n.tryKubectl(append([]string{"opslog"}, append(command, "-n", n.Namespace, "--kubeconfig", kubeconfig)...)...)
			if (r.Status == 0) != reads || strings.Contains(r.Stdout, op) != reads {
				n.T.Errorf("%v, for a user of whom reading is %t:\n%s", command, reads, r.Output())
			}
		}
	}
	if audit := n.Opslog("audit", "-o", "json"); !strings.Contains(audit, `"verified": true`) {
		n.T.Errorf("the webhook has verified no author:\n%s", audit)
	}
	// A kubelet repeats each deletion, once the containers have stopped.
	var deleted trail.PageJSON
	n.Must(json.Unmarshal([]byte(n.Opslog("audit", "--type", "PodReplaced,PodDeleted,PodEvicted,Unlabelled", "-o", "json")), &deleted))
	byAnother := func(pod trail.Item) bool {
		return pod.Kind != "PodReplaced" || !pod.Verified || !strings.HasPrefix(pod.Actor, "system:serviceaccount:")
	}
	if len(deleted.Entries) == 0 || slices.ContainsFunc(deleted.Entries, byAnother) {
		n.T.Errorf("the engine alone has deleted pods, and the audit says %+v", deleted.Entries)
	}

	ui := n.Command(n.T.Context(), harness.Built(n.T, "kubectl-opslog"), "ui", "--kubeconfig", tenant.Kubeconfig)
	out, err := ui.StdoutPipe()
	n.Must(err)
	ui.Stderr = ui.Stdout
	n.Must(ui.Start())
	n.T.Cleanup(func() { _ = ui.Wait() })
	address := ""
	for lines := bufio.NewScanner(out); address == "" && lines.Scan(); {
		address = regexp.MustCompile(`http://127\.0\.0\.1:\d+`).FindString(lines.Text())
	}
	if page, err := get(n, address+"/api/v1/audit"); err != nil || !strings.Contains(page, op) {
		n.T.Errorf("the page at %q does not list the op (%v): %s", address, err, page)
	}
}

func get(n *node, url string) (string, error) {
	ctx, cancel := context.WithTimeout(n.T.Context(), sandbox.Timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	n.Must(err)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}
