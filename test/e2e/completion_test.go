package e2e

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/opslog/opslog/test/harness"
)

// throughKubectl installs the plugin as the manual says, and returns a function that runs the real kubectl with it.
func throughKubectl(e *harness.Env) func(env []string, args ...string) harness.Result {
	folder := e.T.TempDir()
	e.Must(os.Symlink(harness.Built(e.T, "kubectl-opslog"), filepath.Join(folder, "kubectl-opslog")))
	e.Must(os.Symlink("kubectl-opslog", filepath.Join(folder, "kubectl_complete-opslog")))
	return func(env []string, args ...string) harness.Result {
		return e.Run(append(env, "PATH="+folder), e.Sandbox.Kubectl, args...)
	}
}

// silentServer returns the address of a port that takes connections, and never answers.
func silentServer(e *harness.Env) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	e.Must(err)
	e.T.Cleanup(func() { _ = listener.Close() })
	return "http://" + listener.Addr().String()
}

func TestCompletionThroughKubectl(t *testing.T) {
	e, db := harness.Parallel(t), harness.Etcd
	kubectl := throughKubectl(e)
	e.Create(db)
	e.Request("look", db.Cluster, "type: Start")
	e.KubectlWith("{apiVersion: apps.kubeblocks.io/v1, kind: Cluster, metadata: {name: unrun}, spec: {terminationPolicy: Delete, "+
		"componentSpecs: [{name: a, componentDef: none, replicas: 0, offlineInstances: [unrun-a-4]}, "+
		"{name: b, componentDef: none, replicas: 0}]}}",
		"create", "-f", "-")
	e.Put("{apiVersion: operations.kubeblocks.io/v1alpha1, kind: OpsDefinition, metadata: {name: completed}, " +
		"spec: {actions: [{name: a, exec: {podInfoExtractorName: p, command: [sync]}}]}}")

	// An underscore is a word not yet begun, and NS the test's namespace.
	offered := func(env []string, line string) string {
		words := strings.Fields(strings.ReplaceAll(line, "NS", e.Namespace))
		words[len(words)-1] = strings.TrimSuffix(words[len(words)-1], "_")
		r := kubectl(env, append([]string{"__complete", "opslog"}, words...)...)
		names, noFiles := strings.CutSuffix(r.Stdout, ":4\n")
		for note := range strings.Lines(r.Stderr) {
			// kubectl and cobra say these of every completion.
			if !strings.HasPrefix(note, "[Debug] ") && !strings.HasPrefix(note, "Completion ended with directive") {
				t.Errorf("%s: it said %s", line, note)
			}
		}
		if r.Status != 0 || !noFiles {
			t.Errorf("%s: exit status %d\n%s", line, r.Status, r.Output())
		}
		return strings.ReplaceAll(strings.Join(strings.Fields(names), " "), e.Namespace, "NS")
	}
	// The usual limit is too short for a busy machine.
	const in = " --request-timeout 1m -n NS "
	for line, want := range map[string]string{
		"why" + in + "_":                                                   "cluster/meta cluster/unrun look",
		"timeline" + in + "cluster/m":                                      "cluster/meta",
		"timeline" + in + "look _":                                         "",
		"why --server " + silentServer(e) + in + "l":                       "look",
		"why --from file" + in + "_":                                       "",
		"why --request-timeout 1m -A cluster/unru":                         "cluster/unrun",
		"why --as nobody" + in + "_":                                       "",
		"audit" + in + "--cluster meta,_":                                  "meta,unrun",
		"abort" + in + "_":                                                 "look",
		"cluster custom-ops" + in + "comp":                                 "completed",
		"cluster custom-ops" + in + "completed _":                          "meta unrun",
		"cluster restore" + in + "_":                                       "",
		"cluster rebuild-instance" + in + "meta --instances meta-etcd-0,_": "meta-etcd-0,meta-etcd-1 meta-etcd-0,meta-etcd-2",
		"undo" + in + "_":                                                  "look",
		"cluster describe-ops" + in + "_":                                  "look",
		"cluster list" + in + "meta _":                                     "unrun",
		"cluster restart" + in + "_":                                       "meta unrun",
		"cluster restart" + in + "unrun --components _":                    "a b",
		"cluster promote" + in + "meta --candidate _":                      "meta-etcd-0 meta-etcd-1 meta-etcd-2",
		"cluster scale-out" + in + "unrun --online-instances _":            "unrun-a-4",
		"cluster list --request-timeout 1m -n NS":                          "NS",
		"doctor --request-timeout 1m --namespaces kube-sys":                "kube-system",
		"why --request-timeout 1m --context _":                             "envtest",
		"cluster stop --server " + silentServer(e) + " _":                  "",
	} {
		if got := offered(nil, line); got != want {
			t.Errorf("%s: offered %q, want %q", line, got, want)
		}
	}
	if got := offered([]string{"KUBECONFIG=" + os.DevNull}, "why -n NS _"); got != "" {
		t.Errorf("with no cluster, it offered %q", got)
	}
}

func TestVersionNamesTheEngineOnlyIfItAnswers(t *testing.T) {
	e := harness.Parallel(t)
	kubectl := throughKubectl(e)
	release := func(program string) string {
		words := strings.Fields(e.Run(nil, program, "--version").Stdout)
		return words[len(words)-1]
	}
	plugin, engine := release(harness.Built(t, "kubectl-opslog")), release(harness.Binary(t))
	client := fmt.Sprintf("Client: %s (%s, %s/%s)\n", plugin, runtime.Version(), runtime.GOOS, runtime.GOARCH)
	for line, want := range map[string]harness.Result{
		"--request-timeout 1m": {Stdout: client + "Engine: " + engine + " (site default, standalone)\n"},
		"--client":             {Stdout: client},
		"-o yaml":              {Stderr: "opslog: -o takes json, not \"yaml\"\n", Status: 2},
		"--request-timeout 100ms --server " + silentServer(e): {Stdout: client, Stderr: "The engine's version is unknown: "},
	} {
		got := kubectl(nil, strings.Fields("opslog version "+line)...)
		if got.Stdout != want.Stdout || got.Status != want.Status || !strings.HasPrefix(got.Stderr, want.Stderr) {
			t.Errorf("version %s: got %+v, want %+v", line, got, want)
		}
	}

	var answered, unanswered struct {
		Client, Engine struct{ Version string }
		EngineError    string
	}
	e.Must(json.Unmarshal([]byte(e.Opslog("version", "-o", "json", "--request-timeout", "1m")), &answered))
	if answered.Client.Version != engine || answered.Engine.Version != engine || answered.EngineError != "" {
		t.Errorf("with an engine: %+v", answered)
	}
	printed := e.Opslog("version", "-o", "json", "--request-timeout", "100ms", "--server", silentServer(e))
	e.Must(json.Unmarshal([]byte(printed), &unanswered))
	if unanswered.Client.Version != engine || unanswered.Engine.Version != "" || unanswered.EngineError == "" {
		t.Errorf("with none: %+v", unanswered)
	}
}
