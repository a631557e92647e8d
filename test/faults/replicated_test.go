package faults

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/opslog/opslog/events/proof"
	"github.com/opslog/opslog/test/link"
)

// failoverAfter is below the default, so that more faults fit in the time.
const failoverAfter = 2 * time.Second

func (s *site) startPair(bus *cluster) {
	signing, digest := filepath.Join(s.Dir, "signing.key"), filepath.Join(s.Dir, "digest.key")
	must(proof.RotateFile(signing))
	s.Must(os.WriteFile(digest, []byte(rand.Text() + rand.Text())[:32], 0o600))
	for i := range 2 {
		en := s.addEngine("--name", fmt.Sprint("engine-", i), "--failover-after", failoverAfter.String(), "--signing-key", signing,
			"--digest-key", digest)
		var addresses []string
		for _, b := range bus.servers {
			en.bus = append(en.bus, link.New(s.T, b.address))
			addresses = append(addresses, en.bus[len(en.bus)-1].Address)
			en.options.Args = append(en.options.Args, "--bus-monitor", b.monitor)
		}
		en.options.Args = append(en.options.Args, "--bus", strings.Join(addresses, ","))
		s.start(en)
	}
}

// pair returns the active engine and the standby.
func (s *site) pair() (active, standby *engine) {
	if active = s.active(); active == s.engines[0] {
		return active, s.engines[1]
	}
	return active, s.engines[0]
}

// failOver strikes the active engine, times the standby until it has taken over, and then undoes the harm.
func (s *site) failOver(strike func(*engine) (undo func())) func() {
	return func() {
		active, standby := s.pair()
		var undo func()
		s.time(func() {
			undo = strike(active)
			s.active(standby)
		})
		// The old one comes back to a world that has moved on.
		s.linger(500 * time.Millisecond)
		undo()
	}
}

func onBus(en *engine, do func(*link.Link)) {
	for _, l := range en.bus {
		do(l)
	}
}

func TestReplicatedLog(t *testing.T) {
	if testing.Short() {
		t.Skip("long: make test-all runs it")
	}
	s := newSite(t)
	bus := s.startCluster()
	s.startPair(bus)
	// strikeLeader times the site until it works again on the two other servers.
	strikeLeader := func(signal syscall.Signal) *busServer {
		leader := bus.leader()
		leader.signal(signal)
		s.time(s.awaitWork)
		return leader
	}
	s.run(append([]fault{
		{name: "SIGKILL of the active engine", times: 12, inject: s.failOver(func(en *engine) func() {
			en.Kill()
			return func() { s.start(en) }
		})},
		{name: "SIGSTOP of the active engine", times: 12, inject: s.failOver(s.pause)},
		{name: "SIGTERM of the active engine", times: 6, inject: s.failOver(func(en *engine) func() {
			s.Must(en.Signal(syscall.SIGTERM))
			return func() { s.Must(en.Err()); s.start(en) }
		})},
		{name: "SIGKILL of the standby", times: 4, slow: true, inject: func() {
			_, standby := s.pair()
			standby.Kill()
			s.time(func() { s.start(standby) })
			s.opslog(0, "why", "-A", "--server", standby.URL)
		}},
		{name: "silent link from the active engine to the bus", times: 4, slow: true, inject: s.failOver(func(en *engine) func() {
			onBus(en, (*link.Link).Silence)
			return func() { s.awaitExcuse(en, "lease", "bus", "store record"); onBus(en, (*link.Link).Mend) }
		})},
		{name: "cut links from both engines to the bus", times: 6, inject: func() {
			for _, en := range s.engines {
				onBus(en, (*link.Link).Cut)
			}
			for _, en := range s.engines {
				s.awaitExcuse(en, "is unreachable")
			}
			s.linger(2 * failoverAfter)
			for _, en := range s.engines {
				onBus(en, (*link.Link).Mend)
			}
			s.time(s.awaitWork)
		}},
		{name: "SIGKILL of the NATS leader", times: 5, inject: func() { strikeLeader(syscall.SIGKILL).start() }},
		{name: "SIGSTOP of the NATS leader", times: 4, slow: true, inject: func() {
			strikeLeader(syscall.SIGSTOP).signal(syscall.SIGCONT)
		}},
		{name: "flipped bit in the NATS leader's files", times: 3, slow: true, inject: func() {
			leader := strikeLeader(syscall.SIGKILL)
			s.flipBit(leader.dir)
			leader.start()
			s.awaitWork()
			// NATS does not always repair a replica, so its owner has to.
			leader.signal(syscall.SIGKILL)
			s.Must(os.RemoveAll(filepath.Join(leader.dir, "jetstream")))
			leader.start()
			bus.leader()
		}},
		{name: "API server restart", times: 1, slow: true, inject: s.restartAPI},
	}, s.withDisk(fault{name: "full disk of the active engine", times: 5, inject: s.failOver(func(en *engine) func() {
		free := en.disk.fill()
		return func() { s.awaitExcuse(en, "is full"); free() }
	})})...))
}
