package kubelease

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/test/sandbox"
)

type site struct {
	*testing.T
	box *sandbox.Sandbox
}

func TestLeases(t *testing.T) {
	PollPeriod, trustPeriod, handOverDelay = 100*time.Millisecond, time.Second, 1200*time.Millisecond
	box := sandbox.StartT(t, sandbox.Options{NoNode: true})
	for _, name := range []string{"a", "b", "c"} {
		site{t, box}.makeNamespace(name)
	}
	for name, run := range map[string]func(site){
		"overlap": overlap, "race": race, "take over": takeOver, "take one namespace": takeOneNamespace, "copies": copies,
		"change of scope": changeOfScope, "namespaces come and go": namespacesComeAndGo, "vacate": vacate,
		"one namespace is lost": oneNamespaceIsLost,
	} {
		t.Run(name, func(t *testing.T) {
			s := site{t, box}
			s.clear()
			run(s)
		})
	}
}

func (s site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s site) client() Client { return s.box.Clientset.CoordinationV1() }

func (s site) makeNamespace(name string) {
	s.must(s.box.Client.Create(s.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}))
}

func (s site) leases() Leases {
	leases, err := list(s.Context(), s.client())
	s.must(err)
	return leases
}

func (s site) clear() {
	for _, l := range s.leases() {
		s.must(remove(s.Context(), s.client(), l))
	}
}

// options are for a new run of an engine. Namespaces has spaces between them, and is empty for all.
func (s site) options(log, namespaces string, takeOver ...string) Options {
	return Options{
		Client: s.client(), Namespaces: strings.Fields(namespaces), TakeOver: takeOver, Logger: slog.New(slog.DiscardHandler),
		Self: Holder{Log: log, Mode: record.ModeStandalone, Location: "here", Process: time.Now().String()},
	}
}

func (s site) acquire(options Options) *Claim {
	s.Helper()
	c, err := Acquire(s.Context(), options)
	s.must(err)
	return c
}

func (s site) refused(options Options, by string) {
	s.Helper()
	_, err := Acquire(s.Context(), options)
	if _, held := errors.AsType[*HeldError](err); !held || !strings.Contains(err.Error(), "--take-over "+by) {
		s.Fatalf("log %s for %v: got %v, want a refusal that names %s", options.Self.Log, options.Namespaces, err, by)
	}
}

// keep runs Keep until the test ends, or until stop, which returns its result.
func (s site) keep(c *Claim) (stop func() error) {
	ctx, cancel := context.WithCancel(s.Context())
	ended := make(chan error, 1)
	go func() { ended <- c.Keep(ctx) }()
	stop = sync.OnceValue(func() error {
		cancel()
		return <-ended
	})
	s.Cleanup(func() { _ = stop() })
	return stop
}

func (s site) awaitHolds(c *Claim, namespace string, want bool) {
	s.Helper()
	sandbox.Eventually(s, fmt.Sprintf("holding %s to be %t", namespace, want), func() error {
		if c.Holds(namespace) != want {
			return errors.New("it is not")
		}
		return nil
	})
}

func acts(c *Claim, namespace string) bool { return c.Confirmed() == nil && c.Holds(namespace) }

func overlap(s site) {
	for _, pair := range [][2]string{{"", ""}, {"", "a"}, {"a", ""}, {"b c", "a b"}} {
		s.clear()
		first := s.acquire(s.options("one", pair[0]))
		s.refused(s.options("two", pair[1]), "one")
		s.must(first.Release(s.Context()))
		s.refused(s.options("two", pair[1], "three"), "one")
		for _, l := range s.leases() {
			if l.Holder().Log != "one" || l.Running(time.Now()) {
				s.Errorf("%q: left behind %+v", pair, l.Lease)
			}
		}
		s.acquire(s.options("one", pair[0]))
	}
	s.clear()
	one, two := s.acquire(s.options("one", "a")), s.acquire(s.options("two", "b c"))
	if !one.Holds("a") || one.Holds("b") || !two.Holds("b") || two.Holds("a") {
		s.Error("engines for different namespaces must each hold their own")
	}
}

func race(s site) {
	for round := range 12 {
		s.clear()
		scopes := [][]string{{"", "", ""}, {"", "b", "a b"}, {"a b", "b c", "b"}}[round%3]
		claims := make([]*Claim, len(scopes))
		var starting sync.WaitGroup
		for i, scope := range scopes {
			starting.Go(func() {
				var err error
				claims[i], err = Acquire(s.Context(), s.options(fmt.Sprint("log", i), scope))
				if _, held := errors.AsType[*HeldError](err); err != nil && !held {
					s.Error(err)
				}
			})
		}
		starting.Wait()
		holders := 0
		for _, c := range claims {
			if c != nil && c.Holds("b") {
				holders++
			}
		}
		if holders != 1 {
			s.Errorf("%q: %d engines hold b", scopes, holders)
		}
	}
}

func takeOver(s site) {
	// This one is cut off, and never learns that it has been displaced.
	one := s.acquire(s.options("one", "a"))
	two := s.acquire(s.options("two", "", "one"))
	if acts(one, "a") || !two.Holds("a") {
		s.Error("the new engine must act, and only once the old one cannot")
	}
	stop := s.keep(two)
	s.acquire(s.options("three", "", "two"))
	s.awaitHolds(two, "a", false)
	if _, held := errors.AsType[*HeldError](stop()); !held {
		s.Errorf("the displaced engine ended with %v", stop())
	}
	s.refused(s.options("two", "", "one"), "three")
}

func takeOneNamespace(s site) {
	all := s.acquire(s.options("one", ""))
	stop := s.keep(all)
	part := s.acquire(s.options("two", "a", "one"))
	if acts(all, "a") || !all.Holds("b") || !part.Holds("a") {
		s.Error("only that namespace must change hands")
	}
	s.must(stop())
	if again := s.acquire(s.options("one", "")); again.Holds("a") || !again.Holds("b") {
		s.Error("a restart must not take it back")
	}
	s.acquire(s.options("two", "a"))
	s.refused(s.options("two", "a b"), "one")
}

func copies(s site) {
	restored := s.options("one", "")
	restored.Self.Stream = "later"
	original := s.acquire(s.options("one", ""))
	stop := s.keep(original)
	s.refused(restored, "one")
	s.must(stop())
	s.acquire(restored)
	if acts(original, "a") {
		s.Error("the copy acts while the original may")
	}

	recovered := s.options("two", "")
	recovered.Replaces = func(h Holder) bool { return h.Log == "one" }
	s.acquire(recovered)
	s.refused(restored, "two")
}

func changeOfScope(s site) {
	s.acquire(s.options("one", ""))
	s.acquire(s.options("one", "a b"))
	s.acquire(s.options("two", "c"))
	s.acquire(s.options("one", "a"))
	s.acquire(s.options("two", "b c"))
	s.refused(s.options("one", ""), "two")
}

func namespacesComeAndGo(s site) {
	defer func(was time.Duration) { renewPeriod = was }(renewPeriod)
	renewPeriod = PollPeriod
	c := s.acquire(s.options("one", "later"))
	stop := s.keep(c)
	s.awaitHolds(c, "later", false)
	s.makeNamespace("later")
	s.awaitHolds(c, "later", true)
	s.must(stop())

	s.must(s.box.Client.Delete(s.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "later"}}))
	sandbox.Eventually(s, "an engine to finish the deletion without a Lease", func() error {
		s.clear()
		if c := s.acquire(s.options("one", "later")); !c.Holds("later") || len(s.leases()) > 0 {
			return fmt.Errorf("holds: %t, with %v", c.Holds("later"), s.leases())
		}
		return nil
	})
}

func vacate(s site) {
	stop := s.keep(s.acquire(s.options("one", "a")))
	running, err := Vacate(s.Context(), s.client(), []string{"a"})
	if s.must(err); running.For("a") == nil {
		s.Error("a running engine was not noticed")
	}
	s.refused(s.options("two", "a"), "one")
	s.must(stop())
	running, err = Vacate(s.Context(), s.client(), []string{"a"})
	if s.must(err); len(running) > 0 {
		s.Errorf("still running: %v", running)
	}
	s.acquire(s.options("two", "a"))
}

func oneNamespaceIsLost(s site) {
	defer func(was time.Duration) { renewPeriod = was }(renewPeriod)
	renewPeriod = PollPeriod
	// A namespace that is deleted takes the engine's Role along.
	var forbidden atomic.Bool
	config := rest.CopyConfig(s.box.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			if forbidden.Load() && strings.Contains(r.URL.Path, "/namespaces/b/") {
				r = r.Clone(r.Context())
				r.Header.Set("Impersonate-User", "nobody")
			}
			return next.RoundTrip(r)
		})
	})
	for _, beside := range []bool{false, true} {
		s.clear()
		forbidden.Store(false)
		options := s.options("one", "a b")
		options.Client = coordinationclient.NewForConfigOrDie(config)
		if beside {
			s.must(s.acquire(s.options("all", "")).Release(s.Context()))
			options.TakeOver = []string{"all"}
		}
		c := s.acquire(options)
		stop := s.keep(c)
		forbidden.Store(true)
		sandbox.Eventually(s, "the Lease to go", func() error { return remove(s.Context(), s.client(), s.leases()["b"]) })
		s.awaitHolds(c, "b", false)
		if !acts(c, "a") {
			s.Errorf("beside another engine: %t; it no longer acts in a: %v", beside, c.Confirmed())
		}
		s.must(stop())
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }
