package faults

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/link"
	"github.com/opslog/opslog/test/sandbox"
)

func TestSiteWithAHub(t *testing.T) {
	if testing.Short() {
		t.Skip("long: make test-all runs it")
	}
	s, ctx := newSite(t), t.Context()
	hub := must(s.StartHub(ctx, sandbox.HubOptions{Binary: harness.Binary(t)}))
	uplink := link.New(t, hub.LeafAddress)
	en := s.addEngine(append(must(hub.Enrol(ctx, siteName)), "--hub", uplink.Address)...)
	s.start(en)

	caughtUp := func() {
		goal := must(s.witness(s.active())).Head
		s.await("the hub to catch up", func() error {
			copied, err := hub.Site(ctx, siteName)
			if copied.Alarm != nil {
				t.Fatalf("the hub raised an alarm: %+v", copied.Alarm)
			}
			if err == nil && (copied.State != "Connected" || copied.Folded < goal) {
				err = fmt.Errorf("it lacks record %d: %+v", goal, copied)
			}
			return err
		})
	}
	// Were more trimmed than the hub has, it could never catch up.
	without := func(strike, undo func()) func() {
		return func() {
			strike()
			s.awaitProgress()
			s.opslog(0, "archive", "--data", en.options.Data, "--before", "0s")
			undo()
			s.time(caughtUp)
		}
	}
	s.beforeAudit = func() {
		caughtUp()
		s.Replay("-A", "--server", hub.URL)
		s.opslog(0, "verify", "--server", hub.URL)
	}
	caughtUp()
	s.run([]fault{
		{name: "SIGKILL of the hub", times: 8, inject: without(func() { hub.Kill() }, func() { s.Must(hub.Restart(ctx)) })},
		{name: "SIGSTOP of the hub", times: 8, inject: without(
			func() { s.Must(hub.Signal(syscall.SIGSTOP)) },
			func() { s.Must(hub.Signal(syscall.SIGCONT)) },
		)},
		{name: "cut link to the hub", times: 8, inject: without(uplink.Cut, uplink.Mend)},
		{name: "SIGKILL of an engine that has a hub", times: 6, slow: true, inject: func() {
			en.Kill()
			s.start(en)
			s.time(caughtUp)
		}},
	})
}
