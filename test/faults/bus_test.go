package faults

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// busConfigVariable makes the test's own program a NATS server.
const busConfigVariable = "OPSLOG_TEST_BUS_CONFIG"

// Without no_advertise, a client would find its way round a cut link.
const busConfig = `
server_name: %s
listen: %s
http: %s
max_payload: 8MB
jetstream { store_dir: %q, sync_interval: always }
cluster { name: site, listen: %s, no_advertise: true, routes: [nats://%s] }
`

func serveBus(config string) {
	s := must(server.NewServer(must(server.ProcessConfigFile(config))))
	s.ConfigureLogger()
	s.Start()
	s.WaitForShutdown()
	os.Exit(0)
}

// A busServer is one process of a NATS cluster.
type busServer struct {
	*site
	name, address, monitor, dir string
	process                     *exec.Cmd
}

type cluster struct {
	*site
	servers []*busServer
}

// freeAddress avoids the range from which the system hands out ports, where one could be taken while its server is down.
func (s *site) freeAddress() string {
	for {
		if listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", 20000+s.random.IntN(10000))); err == nil {
			s.Must(listener.Close())
			return listener.Addr().String()
		}
	}
}

func (s *site) startCluster() *cluster {
	c := &cluster{site: s}
	routes, addresses := []string{s.freeAddress(), s.freeAddress(), s.freeAddress()}, []string(nil)
	for i, route := range routes {
		b := &busServer{
			site: s, name: fmt.Sprint("nats-", i), address: s.freeAddress(), monitor: s.freeAddress(),
			dir: must(os.MkdirTemp(s.Dir, "nats-")),
		}
		config := fmt.Sprintf(busConfig, b.name, b.address, b.monitor, b.dir, route, strings.Join(routes, ", nats://"))
		s.Must(os.WriteFile(filepath.Join(b.dir, "config"), []byte(config), 0o600))
		b.start()
		c.servers, addresses = append(c.servers, b), append(addresses, b.address)
	}
	s.bus = strings.Join(addresses, ",")
	s.T.Cleanup(func() {
		for _, b := range c.servers {
			if log, _ := os.ReadFile(filepath.Join(b.dir, "output")); s.T.Failed() {
				s.T.Logf("the end of the log of %s:\n%s", b.name, log[max(0, len(log)-1500):])
			}
		}
	})
	return c
}

func (b *busServer) start() {
	output := must(os.OpenFile(filepath.Join(b.dir, "output"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600))
	defer output.Close()
	b.process = b.Command(context.Background(), must(os.Executable()))
	b.process.Env = append(b.process.Env, busConfigVariable+"="+filepath.Join(b.dir, "config"))
	b.process.Stdout, b.process.Stderr = output, output
	b.Must(b.process.Start())
}

func (b *busServer) signal(signal syscall.Signal) {
	b.Must(b.process.Process.Signal(signal))
	if signal == syscall.SIGKILL {
		_ = b.process.Wait() // It reports the signal.
	}
}

// leader waits until every replica of the log and of the lease is current, and returns the log's leader.
func (c *cluster) leader() (leader *busServer) {
	c.await("a whole bus", func() error {
		conn, err := nats.Connect(c.bus)
		if err != nil {
			return err
		}
		defer conn.Close()
		ctx, cancel := context.WithTimeout(c.T.Context(), askPatience)
		defer cancel()
		for _, name := range []string{"KV_opslog-default", "OPSLOG_default"} {
			stream, err := must(jetstream.New(conn)).Stream(ctx, name)
			if err != nil {
				return err
			}
			group := stream.CachedInfo().Cluster
			i := slices.IndexFunc(c.servers, func(b *busServer) bool { return b.name == group.Leader })
			if i < 0 || len(group.Replicas) != 2 || !group.Replicas[0].Current || !group.Replicas[1].Current {
				return errors.New(name + " lacks a leader or a current replica")
			}
			leader = c.servers[i]
		}
		return nil
	})
	return leader
}
