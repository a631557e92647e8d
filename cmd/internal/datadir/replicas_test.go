package datadir

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/opslog/opslog/events/log"
	"github.com/opslog/opslog/events/record"
)

func threeServers(t *testing.T) (servers []*server.Server, urls string) {
	var routes, clients []string
	for range 3 {
		l := must(net.Listen("tcp", "127.0.0.1:0"))
		routes = append(routes, "nats://"+l.Addr().String())
		check(t, l.Close())
	}
	all := server.RoutesFromStr(strings.Join(routes, ","))
	for i, route := range all {
		s := must(server.NewServer(&server.Options{
			ServerName: fmt.Sprint("n", i), Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(),
			NoSigs:     true,
			MaxPayload: log.MaxPayload,
			Routes:     all, Cluster: server.ClusterOpts{Name: "site", Host: "127.0.0.1", Port: must(net.LookupPort("tcp", route.Port()))},
		}))
		s.Start()
		t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
		if !s.ReadyForConnections(time.Minute) {
			t.Fatal("a server did not start")
		}
		servers, clients = append(servers, s), append(clients, s.ClientURL())
	}
	for !slices.ContainsFunc(servers, func(s *server.Server) bool { return len(s.JetStreamClusterPeers()) == 3 }) {
		time.Sleep(50 * time.Millisecond)
	}
	return servers, strings.Join(clients, ",")
}

func TestRecoverSparesSoundReplicas(t *testing.T) {
	if testing.Short() {
		t.Skip("long: make test-all runs it")
	}
	servers, urls := threeServers(t)
	ctx, folder := t.Context(), Folder{Dir: t.TempDir(), Site: "default", Bus: urls}
	must(Restore(ctx, folder, backUp(t, golden(t)), nil))
	options := folder.logOptions(nil)
	options.LeaderOnly = true
	siteLog := must(log.Open(ctx, options))
	defer siteLog.Close()
	const account, stream = server.DEFAULT_GLOBAL_ACCOUNT, "OPSLOG_default"
	conn := must(nats.Connect(urls))
	defer conn.Close()
	if info := must(must(jetstream.New(conn)).Stream(ctx, stream)).CachedInfo(); info.Config.Compression != jetstream.NoCompression {
		t.Error("a replicated log is compressed")
	}
	leader := servers[slices.IndexFunc(servers, func(s *server.Server) bool { return s.JetStreamIsStreamLeader(account, stream) })]
	block := filepath.Join(leader.StoreDir(), account, "streams", stream, "msgs", "1.blk")
	// The server answers from memory until the block has gone unread for 10 s.
	for err := error(nil); !log.Damaged(err); _, err = siteLog.Read(ctx, log.Cursor{}, func([]*record.Record) error { return nil }) {
		time.Sleep(12 * time.Second)
		check(t, os.WriteFile(block, bytes.Replace(must(os.ReadFile(block)), []byte(`"seq":40,`), []byte(`"seq":41,`), 1), 0o600))
	}

	_, err := Recover(ctx, folder, false, nil)
	wantError(t, err, "on server "+leader.Name()+" is damaged")
	if now := recordsOf(t, folder); len(now) != goldenRecords {
		t.Errorf("the log has %d records of %d", len(now), goldenRecords)
	}
}
