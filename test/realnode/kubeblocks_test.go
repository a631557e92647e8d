package realnode

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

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
	engine.standIn("apecloud/bash-busybox:1.37.0-musl-curl", engine.busyBox(), engine.bash())
	// The addon brings its own bash, which here needs libraries.
	// Given a configuration file, etcd 3.4 leaves its JSON gateway off, which later releases and our client expect.
	engine.write("etcd.sh", "#!/bin/bash\nprintf '\\nenable-grpc-gateway: true\\n' >>\"$2\"\nexec /usr/bin/etcd \"$@\"\n")
	wrapped := map[string]string{"/usr/local/bin/etcd": filepath.Join(engine.Dir, "etcd.sh"), "/usr/bin/etcd": filepath.Join(installed.etcd, "etcd")}
	engine.standIn("coreos/etcd:v3.6.1", engine.etcdPrograms(), engine.bash(), engine.layer(wrapped))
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
		s := n.database("etcd")
		w := s.Create(3, "etcd-3\n      serviceVersion: 3.5.21", "etcd\n      serviceVersion: 3.6.1", "cpu: 100m", "cpu: 400m")
		promote := func() (op string) {
			candidate := s.Follower()
			op = n.finish("promote", etcd, "--candidate", candidate)
			if s.Check(w, 3); s.Leader() != candidate {
				n.T.Errorf("%s leads, not %s", s.Leader(), candidate)
			}
			return op
		}

		// KubeBlocks runs these ops, and opslog explains them.
		op := promote()
		if story := n.Opslog("timeline", op); !strings.Contains(story, "Succeed") {
			n.T.Errorf("the timeline does not tell the op's end:\n%s", story)
		}
		op = n.Submit("vscale", etcd, "--memory", "64Gi")
		n.awaitWhy(op, "Unschedulable", "Insufficient memory")

		manager.Kill()
		startManager("false")
		(&node{engine.With(n.T)}).installChart("mode=operate")
		n.Opslog("cluster", "cancel-ops", op, "--auto-approve")
		n.AwaitOp(op, "Cancelled")
		s.Check(w, 3)
		promote()
		before := n.PodUIDs(etcd)
		n.finish("vscale", etcd, "--cpu", "450m", "--memory", "0.6Gi")
		s.Check(w, 3)
		n.Must(s.Replaced(before))
		n.Must(sandbox.CheckResources(n.Pods(etcd), "450m", "0.6Gi"))
		n.T.Logf("read back %d acknowledged writes", len(w.Acknowledged()))
	})
	t.Logf("%d decisions replay", engine.Replay("-A"))
}
