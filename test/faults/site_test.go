package faults

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/link"
	"github.com/opslog/opslog/test/sandbox"
	"github.com/opslog/opslog/test/sandbox/node"
)

const (
	siteName   = "default"
	engineUser = "engine"
	// askPatience keeps a stopped process from holding up the question who is active.
	askPatience = 2 * time.Second
)

// A site is a control plane, its engines, and what has been done to them.
type site struct {
	*harness.Env
	engines []*engine
	// bus is empty for an embedded log.
	bus    string
	random *rand.Rand
	load   *load
	ledger
	// beforeAudit runs once the last op has ended.
	beforeAudit func()

	fault    string
	injected map[string]int
	times    map[string][]time.Duration
	findings []string
}

// An engine is one data folder, and the latest process on it.
type engine struct {
	*sandbox.Engine
	options sandbox.EngineOptions
	disk    *disk
	api     *link.Link
	// bus has a link to each server of an external bus.
	bus       []*link.Link
	witnessed uint64
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newSite(t *testing.T) *site {
	t.Parallel()
	e := harness.Private(t, sandbox.Options{Audit: true, Definitions: true, Node: node.Options{StartDelay: 300 * time.Millisecond}})
	s := &site{
		Env: e, random: newRandom(t), ledger: newLedger(), beforeAudit: func() {}, injected: map[string]int{},
		times: map[string][]time.Duration{},
	}
	t.Cleanup(func() {
		for _, en := range s.engines {
			if t.Failed() && en.Engine != nil {
				log := en.Log()
				t.Logf("the end of the log of the engine on %s:\n%s", en.options.Data, log[max(0, len(log)-6000):])
			}
		}
	})
	return s
}

// addEngine prepares an engine that has a disk and a link to the API server of its own.
func (s *site) addEngine(args ...string) *engine {
	user := must(s.AddUser(engineUser, "system:masters"))
	en := &engine{disk: newDisk(s.T), api: link.New(s.T, must(url.Parse(user.Config.Host)).Host)}
	config := must(clientcmd.LoadFromFile(user.Kubeconfig))
	for _, cluster := range config.Clusters {
		cluster.Server = "https://" + en.api.Address
	}
	s.Must(clientcmd.WriteToFile(*config, user.Kubeconfig))
	en.options = sandbox.EngineOptions{
		Binary: harness.Binary(s.T), Data: filepath.Join(en.disk.dir, "data"), Kubeconfig: user.Kubeconfig, Args: args,
	}
	s.engines = append(s.engines, en)
	return en
}

func (s *site) start(en *engine) {
	s.T.Helper()
	process, err := s.Sandbox.StartEngine(s.T.Context(), en.options)
	s.Must(err)
	en.Engine = process
}

func (s *site) pause(en *engine) (resume func()) {
	s.Must(en.Signal(syscall.SIGSTOP))
	return func() {
		s.Must(en.Signal(syscall.SIGCONT))
	}
}

type status struct {
	Log, Role string
	Head      uint64
	Ready     bool
}

func (en *engine) get(path string, into any) error {
	ctx, cancel := context.WithTimeout(context.Background(), askPatience)
	defer cancel()
	return en.Get(ctx, path, into)
}

// await polls often, since its return is what is timed.
func (s *site) await(what string, check func() error) {
	s.T.Helper()
	for deadline := time.Now().Add(sandbox.Timeout); ; time.Sleep(50 * time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) || s.T.Failed() {
			s.T.Fatalf("gave up waiting for %s: %v", what, err)
		}
	}
}

// active waits until one of these engines, or of all, is active and ready.
func (s *site) active(among ...*engine) (found *engine) {
	s.T.Helper()
	if len(among) == 0 {
		among = s.engines
	}
	s.await("an active engine", func() (problems error) {
		for _, en := range among {
			now, err := s.witness(en)
			if err == nil && now.Role == "active" && now.Ready {
				found = en
				return nil
			}
			problems = errors.Join(problems, err, fmt.Errorf("%+v: %w", now, en.unready()))
		}
		return problems
	})
	return found
}

// awaitHealthy waits until every engine is ready, and just one is active.
func (s *site) awaitHealthy() {
	s.T.Helper()
	s.await("a healthy site", func() error {
		active := 0
		for _, en := range s.engines {
			if !en.Running() {
				s.T.Fatalf("an engine exited by itself: %v", en.Err())
			}
			now, err := s.witness(en)
			if err != nil || !now.Ready {
				return errors.Join(errors.New("an engine is not ready"), err, en.unready())
			}
			if now.Role == "active" {
				active++
			}
		}
		if active != 1 {
			return fmt.Errorf("%d engines are active", active)
		}
		return nil
	})
}

// awaitProgress lets a random number of records pass, so that faults strike all over an op.
func (s *site) awaitProgress() {
	s.T.Helper()
	var goal uint64
	en := s.active()
	s.await("ops to go on", func() error {
		now, err := s.witness(en)
		if err != nil || now.Role != "active" {
			en = s.active()
			return errors.Join(errors.New("the active engine changed"), err)
		}
		if goal == 0 {
			goal = now.Head + 2 + s.random.Uint64N(12)
		}
		if now.Head < goal || s.load.underWay.Load() == 0 {
			return fmt.Errorf("the log is at record %d, with %d ops under way", now.Head, s.load.underWay.Load())
		}
		return nil
	})
}

// unready returns what /readyz says, unless that is 200.
func (en *engine) unready() error {
	response, err := (&http.Client{Timeout: askPatience}).Get(en.URL + "/readyz")
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if body, _ := io.ReadAll(response.Body); response.StatusCode != http.StatusOK {
		return fmt.Errorf("readyz: %s", body)
	}
	return nil
}

// awaitExcuse waits until /readyz refuses, for one of these causes.
func (s *site) awaitExcuse(en *engine, causes ...string) {
	s.T.Helper()
	s.await(fmt.Sprint("readyz to say ", causes), func() error {
		err := en.unready()
		for _, cause := range causes {
			if err != nil && strings.HasPrefix(err.Error(), "readyz") && strings.Contains(err.Error(), cause) {
				return nil
			}
		}
		return fmt.Errorf("it says: %w", err)
	})
}

// linger leaves a fault in place for up to the time given. Nothing is awaited.
func (s *site) linger(most time.Duration) { time.Sleep(time.Duration(s.random.Int64N(int64(most)))) }

func (s *site) cutAPI() {
	en := s.active()
	en.api.Cut()
	s.linger(time.Second)
	en.api.Mend()
	s.time(s.awaitWork)
}

func (s *site) restartAPI() {
	s.Must(s.RestartAPIServer())
	s.time(s.awaitWork)
}

// awaitWork waits until the site is healthy, and the log grows again.
func (s *site) awaitWork() {
	s.awaitHealthy()
	s.awaitProgress()
}
