package log

import (
	"errors"
	"net/http/httptest"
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
	first := win(t, open(t, Options{URL: address}).Candidate(Holder{Name: "a", Timeout: time.Hour}))
	second := open(t, Options{URL: address}).Candidate(Holder{Name: "b", Timeout: time.Nanosecond})
	for range 2 {
		if must(second.Try(t.Context())) != nil {
			t.Fatal("a lease was taken within its holder's timeout")
		}
	}
	check(t, first.Held())
	first.Release(t.Context())
	second.self.Timeout = time.Hour
	check(t, win(t, second).Held())
	if first.Held() == nil {
		t.Error("both hold the lease")
	}
}

func TestHolderDoubtsBeforeAnotherTakesOver(t *testing.T) {
	address := external(t, server.Options{})
	link := link.New(t, address)
	first := win(t, open(t, Options{URL: link.Address}).Candidate(Holder{Name: "a", Timeout: time.Second}))
	link.Silence()
	win(t, open(t, Options{URL: address}).Candidate(Holder{Name: "b", Timeout: time.Hour}))
	if first.Held() == nil {
		t.Fatal("both hold the lease")
	}
	link.Mend()
	eventually(t, "it learns of its successor", func() bool { return errors.Is(first.Held(), ErrFenced) })
	wantError(t, first.Held(), ErrFenced, "went to b")
}

func TestAnExternalBusMustBeKnownToSync(t *testing.T) {
	closed := httptest.NewServer(nil)
	closed.Close()
	for _, test := range []struct {
		syncs, vouched bool
		monitor, want  string
	}{
		{false, false, "own", "does not sync always"},
		{false, true, "own", "does not sync always"},
		{true, false, "", "it is not known whether"},
		{true, false, "closed", "too few monitoring ports answer"},
		{true, true, "", ""},
		{true, false, "own", ""},
	} {
		s := externalServer(t, server.Options{SyncAlways: test.syncs, HTTPHost: "127.0.0.1", HTTPPort: server.RANDOM_PORT})
		monitors := map[string][]*url.URL{
			"own": {{Scheme: "http", Host: s.MonitorAddr().String()}}, "closed": {must(url.Parse(closed.URL))},
		}
		err := open(t, Options{URL: s.ClientURL()}).CheckSync(t.Context(), monitors[test.monitor], test.vouched)
		if (err == nil) != (test.want == "") || err != nil && !strings.Contains(err.Error(), test.want) {
			t.Errorf("%+v: %v", test, err)
		}
		if Unavailable(err) != (test.monitor == "closed") {
			t.Errorf("%+v: waiting cures it: %v", test, Unavailable(err))
		}
	}
}
