// Package realaddons runs KubeBlocks' stock addons on real databases, as local processes in a
// network of their own. make test-real-addons runs it; see docs/contributing/real-addons.md.
package realaddons

import (
	"context"
	"log"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/opslog/opslog/test/dbtest"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
	"github.com/opslog/opslog/test/sandbox/node"
	"github.com/opslog/opslog/test/sandbox/process"
)

var (
	addons = os.Getenv("ADDONS")
	// operator is standalone, or kubeblocks to learn whether a fault is the addon's own.
	operator = os.Getenv("OPSLOG_REAL_ADDONS")
)

func TestMain(m *testing.M) {
	if addons == "" || operator == "" {
		harness.Main(m) // Every test skips.
		return
	}
	// Nothing can be downloaded inside, where this finds it all installed.
	if err := install(context.Background()); err != nil {
		log.Fatal(err)
	}
	if process.Enclosed() {
		harness.Main(m)
	} else if err := process.Enclose(); err != nil {
		log.Fatal(err)
	}
}

func TestExamples(t *testing.T) {
	r := newRig(t, "etcd", "redis", "zookeeper")
	// These examples have no other Service.
	r.run("etcd/cluster", "-headless", etcdOps)
	r.run("etcd/cluster-with-tls", "-headless", etcdOps)
	r.run("redis/cluster", "-redis", redisOps)
	r.run("redis/cluster-sharding", "", redisClusterOps)
	r.run("zookeeper/cluster", "", zooKeeperOps)
}

// A rig is a control plane with a pod network, some addons, and what runs their Clusters.
type rig struct {
	*harness.Env
	network *process.Network
}

func newRig(t *testing.T, charts ...string) *rig {
	if !process.Enclosed() {
		t.Skip("run by make test-real-addons, with ADDONS set")
	}
	e := harness.Private(t, sandbox.Options{
		CRDs: operator == "standalone", Node: node.Options{Elsewhere: func(*corev1.Pod) bool { return true }},
		Listen:         envtest.ListenAddr{Address: process.NodeAddress, Port: "6443"},
		APIServerFlags: map[string]string{"advertise-address": process.NodeAddress, "service-cluster-ip-range": process.ServiceRange},
	})
	e.Timeout = 5 * sandbox.Timeout
	r := &rig{e, process.StartNetwork(t, e.Sandbox, filepath.Join(installed.coreDNS, "coredns"))}
	switch operator {
	case "standalone":
		r.StartEngineIn("standalone")
	case "kubeblocks":
		r.startKubeBlocks()
		r.StartEngineIn("observe")
	default:
		t.Fatalf("the operator %q is neither standalone nor kubeblocks", operator)
	}
	for _, chart := range charts {
		r.installChart(chart)
	}
	t.Cleanup(func() {
		if !t.Failed() {
			t.Logf("%d decisions replay", r.Replay("-A"))
		}
	})
	return r
}

func (r *rig) startKubeBlocks() {
	kb, found := sandbox.KubeBlocksFromEnv()
	if !found || os.Getenv("KB_AGENT") == "" {
		r.T.Fatal("set KB_MANAGER, KB_CRDS and KB_AGENT")
	}
	r.Must(r.InstallKubeBlocksCRDs(r.T.Context(), kb))
	// KubeBlocks' chart would make this role, with which its sidecar reports.
	r.Kubectl("create", "clusterrole", "kubeblocks-cluster-pod-role", "--verb", "get,create,update", "--resource", "events")
	_, err := r.StartManager(r.T.Context(), kb, sandbox.ManagerOptions{Env: []string{"KUBEBLOCKS_TOOLS_IMAGE=kubeblocks-tools:1"}})
	r.Must(err)
}

func (r *rig) installChart(name string) {
	charts := r.T.TempDir() // Helm writes the dependency into the chart's folder.
	for _, chart := range []string{name, "kblib"} {
		r.Must(os.CopyFS(filepath.Join(charts, chart), os.DirFS(filepath.Join(addons, chart))))
	}
	// The addons have null fields, which server-side apply refuses.
	result := r.Run([]string{"HOME=" + charts}, filepath.Join(installed.helm, "helm"), "install", name, filepath.Join(charts, name),
		"--namespace", r.Namespace, "--dependency-update", "--server-side=false")
	if result.Status != 0 {
		r.T.Fatalf("helm install %s: %s", name, result.Output())
	}
}

// A site is one of an addon's example Clusters, with a client that writes to it.
type site struct {
	dbtest.Ops
	node *process.Node
}

// run creates an example as it is written, in a namespace of its own. Service is the end of the name of the one that clients use.
func (r *rig) run(example, service string, test func(*site)) {
	r.T.Run(strings.ReplaceAll(example, "/", "-"), func(t *testing.T) {
		t.Parallel()
		db := &dbtest.Site{Env: r.Sub(t), Kind: dbtest.StockKinds[example], WritePause: 20 * time.Millisecond}
		db.Service = db.Database.Cluster + "-" + db.Component + service
		s := &site{Ops: dbtest.Ops{Site: db, Submit: db.Submit}}
		s.startNode(r.network)
		manifest, err := os.ReadFile(filepath.Join(addons, "..", "examples", example+".yaml"))
		s.Must(err)
		start := time.Now()
		s.Put(string(manifest))
		s.AwaitPhase(s.Database, "Running")
		t.Logf("Running after %s", time.Since(start).Round(time.Second))
		s.Connect()
		s.Writer = s.StartWriter()
		test(s)
		s.CheckNoSecretLogged(s.Database.Cluster)
	})
}

func (s *site) startNode(network *process.Network) {
	var err error
	s.node, err = network.StartNode(programs(s.T), s.Namespace)
	s.Must(err)
	s.Resolve = func(host string) (string, error) {
		if host == s.Service {
			return network.ResolveService(s.T.Context(), s.Namespace, host)
		}
		return s.node.Resolve(host)
	}
	artifacts := s.T.ArtifactDir()
	s.T.Cleanup(func() {
		s.node.Stop()
		s.Must(os.WriteFile(filepath.Join(artifacts, "containers.log"), []byte(s.node.Logs(1<<20)), 0o600))
		s.Must(os.WriteFile(filepath.Join(artifacts, "timeline.txt"), []byte(s.timeline()), 0o600))
	})
}

func (s *site) timeline() string {
	return s.TryOpslog("timeline", "cluster/"+s.Database.Cluster, "-v", "--since", "1", "-n", s.Namespace).Output()
}

func (s *site) vscale() {
	s.T.Helper()
	s.Roll("vscale", "--cpu", "600m", "--memory", "1Gi")
	s.Must(sandbox.CheckResources(s.ComponentPods(), "600m", "1Gi"))
}
