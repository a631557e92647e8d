package sitelog

import (
	"errors"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/opslog/opslog/test/link"
)

func win(t *testing.T, c *Candidate) (lease *Lease) {
	t.Helper()
	eventually(t, c.self.Name+" has the lease", func() bool {
		lease, _ = c.Try(t.Context())
		return lease != nil
	})
	t.Cleanup(func() { lease.Release(t.Context()) })
	return lease
}

func TestReleasedLeaseIsFreeAtOnce(t *testing.T) {
	address := external(t, server.Options{})
	first := win(t, open(t, Options{URL: address}).Candidate(Holder{Name: "a", Patience: time.Hour}))
	second := open(t, Options{URL: address}).Candidate(Holder{Name: "b", Patience: time.Nanosecond})
	for range 2 {
		if must(second.Try(t.Context())) != nil {
			t.Fatal("a lease was taken within its holder's patience")
		}
	}
	check(t, first.Held())
	first.Release(t.Context())
	second.self.Patience = time.Hour
	check(t, win(t, second).Held())
	if first.Held() == nil {
		t.Error("both hold the lease")
	}
}

func TestHolderDoubtsBeforeAnotherTakesOver(t *testing.T) {
	address := external(t, server.Options{})
	link := link.New(t, address)
	first := win(t, open(t, Options{URL: link.Address}).Candidate(Holder{Name: "a", Patience: time.Second}))
	link.Silence()
	win(t, open(t, Options{URL: address}).Candidate(Holder{Name: "b", Patience: time.Hour}))
	if first.Held() == nil {
		t.Fatal("both hold the lease")
	}
	link.Mend()
	eventually(t, "it learns of its successor", func() bool { return errors.Is(first.Held(), ErrFenced) })
	wantError(t, first.Await(t.Context()), ErrFenced, "went to b")
}

func TestRisksOfAnExternalBus(t *testing.T) {
	for _, test := range []struct {
		syncs, monitored bool
		want             string
	}{{false, true, "does not sync always"}, {true, false, "it is not known whether"}, {true, true, ""}} {
		s := externalServer(t, server.Options{SyncAlways: test.syncs, HTTPHost: "127.0.0.1", HTTPPort: server.RANDOM_PORT})
		var monitors []*url.URL
		if test.monitored {
			monitors = append(monitors, &url.URL{Scheme: "http", Host: s.MonitorAddr().String()})
		}
		risks := strings.Join(open(t, Options{URL: s.ClientURL()}).Risks(t.Context(), monitors), "\n")
		if !strings.Contains(risks, test.want) || test.want == "" && risks != "" {
			t.Errorf("%+v: %q", test, risks)
		}
	}
}
