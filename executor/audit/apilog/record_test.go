package apilog_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/opslog/opslog/executor/audit"
	"github.com/opslog/opslog/test/sandbox"
)

// levels are namespaces too. The same story is played in each, and logged at that level.
var levels = []string{"metadata", "request", "response"}

const policy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
- {level: None, verbs: [get, list, watch]}
- {level: None, users: [system:apiserver]}
- {level: Metadata, namespaces: [metadata]}
- {level: Request, namespaces: [request]}
- {level: RequestResponse, namespaces: [response]}
`

// TestRecord writes testdata: a real API server's log, and the entries that an engine would have beside it.
func TestRecord(t *testing.T) {
	if os.Getenv("OPSLOG_RECORD_APILOG") == "" {
		t.Skip("set OPSLOG_RECORD_APILOG=1 to record testdata again")
	}
	policyPath, logPath := filepath.Join(t.TempDir(), "policy.yaml"), filepath.Join(t.TempDir(), "audit.log")
	must(t, os.WriteFile(policyPath, []byte(policy), 0o600))
	box := sandbox.StartT(t, sandbox.Options{CRDs: true, NoNode: true,
		APIServerFlags: map[string]string{"audit-policy-file": policyPath, "audit-log-path": logPath}})
	users := map[string]string{}
	for _, name := range []string{"alice", "bob", "setup", "system:node:one"} {
		user, err := box.AddUser(name, "system:masters")
		must(t, err)
		users[name] = user.Kubeconfig
	}
	for _, level := range levels {
		s := &story{t: t, box: box, users: users, namespace: level}
		s.play()
		var lines []byte
		sandbox.Eventually(t, "the last request in the log", func() error {
			text, err := os.ReadFile(logPath)
			lines = nil
			for line := range bytes.Lines(text) {
				if bytes.Contains(line, []byte("/namespaces/"+level+"/")) {
					lines = append(lines, line...)
				}
			}
			if !bytes.Contains(lines, []byte("the-end")) {
				return errors.Join(err, errors.New("it is not there"))
			}
			return nil
		})
		var entries []byte
		for _, entry := range s.entries {
			line, err := json.Marshal(entry)
			must(t, err)
			entries = append(append(entries, line...), '\n')
		}
		must(t, os.WriteFile("testdata/"+level+".jsonl", lines, 0o644))
		must(t, os.WriteFile("testdata/"+level+".entries.jsonl", entries, 0o644))
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type story struct {
	t         *testing.T
	box       *sandbox.Sandbox
	users     map[string]string
	namespace string
	entries   []audit.Item
}

// kubectl runs a command, which has no space within an argument.
func (s *story) kubectl(user, command, stdin string) []byte {
	s.t.Helper()
	args := append([]string{"--kubeconfig", s.users[user], "-n", s.namespace}, strings.Fields(command)...)
	cmd := s.box.Command(s.t.Context(), s.box.Kubectl, args...)
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if refused := strings.Contains(command, "--as=nobody"); (err != nil) != refused {
		s.t.Fatalf("kubectl %s: %v\n%s", command, err, &stderr)
	}
	return out
}

func (s *story) get(kind, name string) (object metav1.PartialObjectMetadata) {
	must(s.t, json.Unmarshal(s.kubectl("setup", "get -o json "+kind+" "+name, ""), &object))
	return object
}

// do runs a command, and adds the entry for it. The entry is named after the case that it stands for.
func (s *story) do(label string, w audit.Write, user, command, stdin string) {
	var object metav1.PartialObjectMetadata
	if w.Verb == audit.WriteDelete {
		object = s.get(w.Kind, w.Name)
		s.kubectl(user, command, stdin)
	} else {
		must(s.t, json.Unmarshal(s.kubectl(user, command+" -o json", stdin), &object))
	}
	w.Seq, w.Time = uint64(len(s.entries)+1), time.Now().UTC().Truncate(time.Second)
	w.Namespace, w.Name, w.UID = s.namespace, object.Name, string(object.UID)
	w.Generation, w.ResourceVersion = object.Generation, object.ResourceVersion
	cluster := map[string]string{"Cluster": w.Name}[w.Kind]
	if cluster == "" {
		cluster = "orders"
	}
	s.entries = append(s.entries,
		audit.Item{Seq: w.Seq, Time: w.Time, Namespace: s.namespace, Cluster: cluster, Name: label, Writes: []audit.Write{w}})
}

func (s *story) play() {
	cluster := func(name string) string {
		return `{"apiVersion": "apps.kubeblocks.io/v1", "kind": "Cluster", "metadata": {"name": "` + name + `"},
			"spec": {"terminationPolicy": "Delete", "schedulingPolicy": {"schedulerName": "hunter2"},
			"componentSpecs": [{"name": "db", "componentDef": "db", "replicas": 1}]}}`
	}
	scale := func(name string, replicas int) string {
		return fmt.Sprintf(`patch cluster %s --type=json -p [{"op":"replace","path":"/spec/componentSpecs/0/replicas","value":%d}]`,
			name, replicas)
	}
	create := audit.Write{Verb: audit.WriteCreate, Kind: "Cluster", Manager: "kubectl-create"}
	patch := audit.Write{Verb: audit.WriteUpdate, Kind: "Cluster", Manager: "kubectl-patch"}
	remove := func(kind, name string) audit.Write {
		return audit.Write{Verb: audit.WriteDelete, Kind: kind, Name: name}
	}
	s.kubectl("setup", "create namespace "+s.namespace, "")

	s.do("create", create, "alice", "create -f -", cluster("orders"))
	s.kubectl("bob", scale("orders", 7)+" --dry-run=server", "")
	s.kubectl("bob", scale("orders", 8)+" --as=nobody", "")
	s.do("edit", patch, "alice", scale("orders", 2), "")
	s.kubectl("bob", "annotate cluster orders note=1", "")
	s.kubectl("bob", `patch cluster orders --subresource=status --type=merge -p {"status":{"phase":"Running"}}`, "")
	s.kubectl("bob", "replace -f -", string(s.kubectl("bob", "get cluster orders -o json", "")))

	s.do("apply", audit.Write{Verb: audit.WriteCreate, Kind: "Cluster", Manager: "kubectl"}, "alice", "apply --server-side -f -",
		cluster("applied"))
	s.kubectl("bob", "apply --server-side -f -", cluster("applied"))
	s.do("impersonated", patch, "bob", scale("applied", 2)+" --as=carol --as-group=system:masters", "")

	for _, name := range []string{"repeated", "skipped", "trimmed", "replaced", "held"} {
		s.do("setup", create, "setup", "create -f -", cluster(name))
	}
	s.do("edit-then-no-op", patch, "alice", scale("repeated", 2), "")
	// Stamps count whole seconds, so only a later second tells a repeat from the original.
	nextSecond := func() { time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second))) }
	nextSecond()
	s.kubectl("bob", scale("repeated", 2), "")

	s.kubectl("bob", scale("skipped", 2), "")
	s.do("skipped", audit.Write{Verb: audit.WriteUpdate, Kind: "Cluster", Skipped: 1}, "alice", scale("skipped", 3), "")
	s.do("removal", audit.Write{Verb: audit.WriteUpdate, Kind: "Cluster"}, "alice",
		`patch cluster trimmed --type=merge -p {"spec":{"schedulingPolicy":null}}`, "")
	s.do("replace", audit.Write{Verb: audit.WriteUpdate, Kind: "Cluster", Manager: "kubectl-replace"}, "alice", "replace -f -",
		strings.Replace(cluster("replaced"), "hunter2", "other", 1))

	s.kubectl("setup", `patch cluster held --type=merge -p {"metadata":{"finalizers":["example.com/hold"]}}`, "")
	s.do("delete-then-repeat", remove("Cluster", "held"), "alice", "delete cluster held --wait=false", "")
	nextSecond()
	s.kubectl("bob", "delete cluster held --wait=false", "")
	s.kubectl("bob", "delete cluster trimmed --dry-run=server", "")
	s.do("dry-run-then-delete", remove("Cluster", "trimmed"), "alice", "delete cluster trimmed --wait=false", "")
	// With a body, the API server ignores the options in the URI.
	s.do("false-dry-run", remove("Cluster", "replaced"), "alice",
		"delete -f - --raw /apis/apps.kubeblocks.io/v1/namespaces/"+s.namespace+"/clusters/replaced?dryRun=All",
		`{"apiVersion": "v1", "kind": "DeleteOptions"}`)
	s.kubectl("setup", "wait --for=delete --timeout=10s cluster/replaced", "")

	s.do("generated-name", audit.Write{Verb: audit.WriteCreate, Kind: "OpsRequest", Manager: "kubectl-create"}, "alice", "create -f -",
		`{"apiVersion": "operations.kubeblocks.io/v1alpha1", "kind": "OpsRequest", "metadata": {"generateName": "stop-"},
			"spec": {"clusterName": "orders", "type": "Stop"}}`)
	op := s.entries[len(s.entries)-1].Writes[0].Name
	s.do("approve", audit.Write{Verb: audit.WriteUpdate, Kind: "OpsRequest", Command: "approve", Manager: "kubectl-annotate"}, "bob",
		"annotate opsrequest "+op+" opslog.io/approve=yes", "")
	s.kubectl("alice", "annotate opsrequest "+op+" note=1", "")

	const labels = `"labels": {"app.kubernetes.io/managed-by": "kubeblocks", "app.kubernetes.io/instance": "orders"}`
	const podSpec = `"spec": {"nodeName": "one", "containers": [{"name": "db", "image": "db"}]}`
	for _, name := range []string{"orders-db-0", "orders-db-1"} {
		s.kubectl("setup", "create -f -", `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "`+name+`", `+labels+`}, `+podSpec+`}`)
		s.kubectl("setup", "create -f -", `{"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data-`+name+`", `+
			labels+`}, "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}}`)
	}
	evict := "create -f - --raw /api/v1/namespaces/" + s.namespace + "/pods/orders-db-0/eviction"
	const eviction = `{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "orders-db-0"}, "deleteOptions": {%s}}`
	s.kubectl("bob", evict, fmt.Sprintf(eviction, `"dryRun": ["All"]`))
	s.do("evict", remove("Pod", "orders-db-0"), "alice", evict, fmt.Sprintf(eviction, ""))
	s.kubectl("system:node:one", "delete pod orders-db-0 --force --grace-period=0", "")
	s.do("collection", remove("PersistentVolumeClaim", "data-orders-db-0"), "alice",
		"delete --raw /api/v1/namespaces/"+s.namespace+"/persistentvolumeclaims", "")

	// The entries lack these, and the second claim.
	s.kubectl("bob", "delete pod orders-db-1 --wait=false", "")
	s.kubectl("bob", "create -f -", cluster("unseen"))
	s.kubectl("bob", scale("unseen", 2), "")
	// This pod is no Cluster's.
	s.kubectl("bob", "create -f -", `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "orders-api-x7k2p"}, `+podSpec+`}`)
	s.kubectl("bob", "delete pod orders-api-x7k2p --wait=false", "")
	s.kubectl("setup", "create configmap the-end", "")
}
