package realnode

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/opslog/opslog/test/sandbox"
)

// TestBesideKubeBlocks runs the real manager beside the node, and its real sidecar and stock etcd addon on it.
func TestBesideKubeBlocks(t *testing.T) {
	kb, found := sandbox.KubeBlocksFromEnv()
	agent, addons := os.Getenv("KB_AGENT"), os.Getenv("ADDONS")
	if !found || agent == "" || addons == "" {
		t.Skip("set KB_MANAGER, KB_CRDS, KB_AGENT and ADDONS")
	}
	engine := boot(t)
	engine.standIn("library/tools:1", engine.busyBox(), engine.layer(map[string]string{"/bin/kbagent": agent}))
	engine.publishAddonImages()
	engine.Eventually("KubeBlocks' CRDs", func() error { return engine.InstallKubeBlocksCRDs(t.Context(), kb) })
	// KubeBlocks' chart would make this role, with which its sidecar reports.
	engine.Kubectl("create", "clusterrole", "kubeblocks-cluster-pod-role", "--verb", "get,create,update", "--resource", "events")
	startManager := func(operations string) *sandbox.Manager {
		manager, err := engine.StartManager(t.Context(), kb, sandbox.ManagerOptions{
			Args: []string{"--operations=" + operations}, Env: []string{"KUBEBLOCKS_TOOLS_IMAGE=tools:1"},
		})
		engine.Must(err)
		return manager
	}
	manager := startManager("true")
	charts := t.TempDir() // Helm writes the dependency into the chart's folder.
	_, err := shell(addons, `cp -R etcd kblib "$1"`, charts)
	engine.Must(err)
	// The addon has a null field, which server-side apply refuses.
	engine.helm("install", "etcd", filepath.Join(charts, "etcd"), "--dependency-update", "--server-side=false")
	engine.installChart()

	engine.run("etcd", func(n *node) {
		// The addon makes no Service for clients.
		n.Put("{apiVersion: v1, kind: Service, metadata: {name: meta-etcd},\n  " +
			"spec: {ports: [{port: 2379}], selector: {app.kubernetes.io/instance: meta}}}")
		ops := n.create("etcd", 3, "etcd-3\n      serviceVersion: 3.5.21", "etcd\n      serviceVersion: 3.6.1", "cpu: 100m", "cpu: 400m")

		// KubeBlocks runs these ops, and opslog explains them.
		op := ops.Promote(3, ops.Follower())
		if story := n.Opslog("timeline", op); !strings.Contains(story, "Succeed") {
			n.T.Errorf("the timeline does not tell the op's end:\n%s", story)
		}
		op = n.Submit("vscale", etcd, "--memory", "64Gi")
		n.awaitWhy(op, `Unschedulable .*Insufficient memory`)

		manager.Kill()
		startManager("false")
		(&node{Env: engine.With(n.T)}).installChart("mode=operate")
		n.Opslog("cluster", "cancel-ops", op, "--auto-approve")
		n.AwaitOp(op, "Cancelled")
		ops.Check(ops.Writer, 3)
		ops.Promote(3, ops.Follower())
		op = ops.Roll("vscale", "--cpu", "450m", "--memory", "0.6Gi")
		if story := n.Opslog("timeline", op, "-v"); strings.Count(story, "delete: replace it") != 3 {
			n.T.Errorf("opslog did not roll the pods itself:\n%s", story)
		}
		n.Must(sandbox.CheckResources(n.Pods(etcd), "450m", "0.6Gi"))
		ops.ReadBack(3)
	})
	t.Logf("%d decisions replay", engine.Replay("-A"))
}

func (n *node) publishAddonImages() {
	script := func(path, text string) v1.Layer {
		n.write(filepath.Base(path)+".sh", "#!/bin/bash\n"+text+"\n")
		return n.layer(map[string]string{path: filepath.Join(n.Dir, filepath.Base(path)+".sh")})
	}
	// At a pod's second start the addon has cp overwrite itself, which Debian's BusyBox does only if forced.
	n.standIn("apecloud/bash-busybox:1.37.0-musl-curl", n.busyBox(), n.bash(), script("/bin/cp", `exec busybox cp -f "$@"`))
	// The addon brings its own bash, which here needs libraries.
	// Given a configuration file, etcd 3.4 leaves its JSON gateway off, which later releases and our client expect.
	n.standIn("coreos/etcd:v3.6.1", n.etcdPrograms(), n.bash(), n.layer(map[string]string{"/usr/bin/etcd": filepath.Join(installed.etcd, "etcd")}),
		script("/usr/local/bin/etcd", `printf '\nenable-grpc-gateway: true\n' >>"$2"; exec /usr/bin/etcd "$@"`))
}
