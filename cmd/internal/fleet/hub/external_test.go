package hub

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/opslog/opslog/events/link"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/test/sandbox"
)

// startCluster runs three servers from configuration files, each with what more gives it.
func startCluster(t *testing.T, name string, more func(dir string) string) (servers []*server.Server, urls string) {
	routes, clients := []string{freeAddress(t), freeAddress(t), freeAddress(t)}, []string{freeAddress(t), freeAddress(t), freeAddress(t)}
	for i := range routes {
		dir := t.TempDir()
		path := filepath.Join(dir, "nats.conf")
		must(t, os.WriteFile(path, fmt.Appendf(nil, `
			server_name: %s%d
			listen: %q
			jetstream { store_dir: %q, sync_interval: always }
			cluster { name: %[1]s, listen: %[5]q, routes: ["nats://%s"] }
			%s`, name, i, clients[i], dir, routes[i], strings.Join(routes, `", "nats://`), more(dir)), 0o600))
		options := get(server.ProcessConfigFile(path))(t)
		options.NoSigs = true
		s := get(server.NewServer(options))(t)
		s.Start()
		t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
		servers = append(servers, s)
	}
	return servers, strings.Join(clients, ",")
}

func TestBothSidesOnExternalClusters(t *testing.T) {
	if testing.Short() {
		t.Skip("long: make test-all runs it")
	}
	t.Parallel()
	folder := Folder(t.TempDir())
	var leafPorts []string
	servers, urls := startCluster(t, "hub", func(dir string) string {
		leafPorts = append(leafPorts, freeAddress(t))
		get(folder.WriteServerConfig(External{
			To: filepath.Join(dir, "opslog"), Accounts: filepath.Join(dir, "accounts"), LeafListen: leafPorts[len(leafPorts)-1],
		}))(t)
		return `include "opslog/opslog.conf"`
	})
	h := startHub(t, func(o *Options) { o.Folder, o.Bus, o.LeafListen = folder, urls, strings.Join(leafPorts, ",") })

	embedded, clustered := h.site("embedded").start().playAll(), h.site("clustered")
	_, clustered.bus = startCluster(t, "site", func(string) string { return link.LeafConfig(clustered.hubURL(), clustered.credentials) })
	clustered.hub = ""
	clustered.start().playAll()
	h.awaitCopy(embedded)
	h.awaitCopy(clustered)
	mirror := get(h.find("clustered").js.Stream(t.Context(), "OPSLOG_clustered"))(t).CachedInfo()
	equal(t, "replicas of the mirror", mirror.Config.Replicas, 3)

	sent := get(h.client("clustered").Send(t.Context(), []byte("a command")))(t)
	sandbox.Eventually(t, "the command to be recorded", func() error {
		_, err := h.client("clustered").Delivery(t.Context(), sent)
		return err
	})

	for _, s := range servers {
		if s.Name() == mirror.Cluster.Leader {
			s.Shutdown()
		}
	}
	embedded.observe("after a server was lost", 5)
	clustered.observe("after a server was lost", 5)
	h.awaitCopy(embedded)
	h.awaitCopy(clustered)

	must(t, folder.Revoke(t.Context(), Member{Name: "embedded"}))
	must(t, folder.Revoke(t.Context(), Member{Name: "clustered"}))
	h.awaitState("clustered", explain.SiteRevoked)
	sandbox.Eventually(t, "every link to be cut", func() error {
		for _, s := range servers {
			if s.Running() && s.NumLeafNodes() > 0 {
				return fmt.Errorf("%s has %d", s.Name(), s.NumLeafNodes())
			}
		}
		return nil
	})
}
