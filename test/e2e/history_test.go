package e2e

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	pebbledb "github.com/cockroachdb/pebble/v2"
	"github.com/nats-io/nats-server/v2/server"

	"github.com/opslog/opslog/store/pebble"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
)

// tryObserver starts an engine that only observes, so that it can share a control plane with others.
func tryObserver(e *harness.Env, data string, args ...string) (*sandbox.Engine, error) {
	options := sandbox.EngineOptions{
		Binary: harness.Binary(e.T), Data: data, Mode: "observe", Args: append(args, "--namespaces", e.Namespace),
	}
	engine, err := e.Sandbox.StartEngine(e.T.Context(), options)
	if err == nil {
		e.T.Cleanup(engine.Kill)
	}
	return engine, err
}

func runObserver(e *harness.Env, data string, args ...string) *sandbox.Engine {
	e.T.Helper()
	engine, err := tryObserver(e, data, args...)
	e.Must(err)
	return engine
}

func observerRefuses(e *harness.Env, says, data string, args ...string) {
	e.T.Helper()
	engine, err := tryObserver(e, data, args...)
	if err == nil {
		engine.Kill()
	}
	if err == nil || !strings.Contains(err.Error(), "exit status 2") || !strings.Contains(err.Error(), says) {
		e.T.Errorf("with %q: got %v; want a refusal that says %q", args, err, says)
	}
}

// tend runs a command that takes no namespace.
func tend(e *harness.Env, args ...string) {
	e.T.Helper()
	if r := e.TryOpslog(args...); r.Status != 0 {
		e.T.Fatalf("opslog %q: %+v", args, r)
	}
}

// ageViews makes views look like those of an earlier release.
func ageViews(e *harness.Env, dir string) {
	db, err := pebbledb.Open(dir, &pebbledb.Options{})
	e.Must(err)
	key := []byte("cursor\x00")
	cursor, closer, err := db.Get(key)
	e.Must(err)
	cursor = bytes.Replace(cursor, []byte(`"Schema":`), []byte(`"Schema":-`), 1)
	e.Must(errors.Join(closer.Close(), db.Set(key, cursor, pebbledb.Sync), db.Close()))
}

func TestViewsStayUntilNewOnesAreWhole(t *testing.T) {
	e, data := harness.Parallel(t), t.TempDir()
	views, archive := filepath.Join(data, "views"), filepath.Join(data, "archive")
	e.Must(runObserver(e, data).Stop())
	tend(e, "archive", "--data", data, "--before", "0s")

	ageViews(e, views)
	for _, lost := range []string{archive, filepath.Join(data, "log")} {
		e.Must(os.Rename(lost, lost+".away"))
		observerRefuses(e, "record", data)
		db, err := pebbledb.Open(views, &pebbledb.Options{ReadOnly: true})
		e.Must(err)
		_, closer, err := db.Get([]byte("cursor\x00"))
		if err != nil {
			t.Fatalf("without %s, the views were emptied: %v", lost, err)
		}
		e.Must(errors.Join(closer.Close(), db.Close(), os.RemoveAll(lost), os.Rename(lost+".away", lost)))
	}
	e.Must(runObserver(e, data).Stop())

	t.Log("a lock that passes")
	held, err := pebble.Open(views)
	e.Must(err)
	witness := filepath.Join(views, "witness")
	e.Must(os.WriteFile(witness, nil, 0o600))
	started := make(chan error, 1)
	go func() {
		_, err := tryObserver(e, data)
		started <- err
	}()
	e.Eventually("the engine to meet the lock", func() error {
		logs, _ := filepath.Glob(filepath.Join(e.Dir, "engine-*.log"))
		for _, path := range logs {
			if log, _ := os.ReadFile(path); bytes.Contains(log, []byte(filepath.Join(views, "LOCK"))) || len(started) > 0 {
				return nil
			}
		}
		return errors.New("no engine's log names it")
	})
	e.Must(errors.Join(held.Close(), <-started))
	if _, err := os.Stat(witness); err != nil {
		t.Errorf("the views were replaced: %v", err)
	}
}

func TestLostKeysAreNotRemade(t *testing.T) {
	e, data := harness.Parallel(t), t.TempDir()
	e.Must(runObserver(e, data).Stop())
	for _, name := range []string{"digest.key", "signing.key"} {
		path := filepath.Join(data, name)
		e.Must(os.Remove(path))
		observerRefuses(e, name+" is missing", data)
		if _, err := os.Stat(path); err == nil {
			t.Errorf("%s was made anew", name)
		}
		e.Must(runObserver(e, data, "--replace-keys").Stop())
	}
	e.Must(runObserver(e, data).Stop())
	e.Must(os.WriteFile(filepath.Join(data, "digest.key"), bytes.Repeat([]byte("k"), 32), 0o600))
	observerRefuses(e, "another digest key", data)
}

// busFlags starts a NATS server, and returns the flags that name it.
func busFlags(e *harness.Env, syncs bool, maxPayload int32) []string {
	s, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, HTTPHost: "127.0.0.1", HTTPPort: server.RANDOM_PORT, NoSigs: true,
		JetStream: true, StoreDir: e.T.TempDir(), SyncAlways: syncs, MaxPayload: maxPayload,
	})
	e.Must(err)
	s.Start()
	e.T.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	if !s.ReadyForConnections(time.Minute) {
		e.T.Fatal("the server did not start")
	}
	return []string{"--bus", s.ClientURL(), "--bus-monitor", s.MonitorAddr().String()}
}

func TestAnUnfitBusIsRefused(t *testing.T) {
	e := harness.Parallel(t)
	observerRefuses(e, "does not sync always", t.TempDir(), busFlags(e, false, 8<<20)...)
	observerRefuses(e, "--bus-monitor", t.TempDir(), busFlags(e, true, 8<<20)[:2]...)
	observerRefuses(e, "max_payload", t.TempDir(), busFlags(e, true, 1<<20)...)
}

func TestEnginesOnABusShareKeysAndArchive(t *testing.T) {
	e, data := harness.Parallel(t), t.TempDir()
	bus, archive := busFlags(e, true, 8<<20), []string{"--archive", t.TempDir()}
	signing := []string{"--signing-key", filepath.Join(data, "signing.key")}
	digest := []string{"--digest-key", filepath.Join(data, "digest.key")}
	otherKey := filepath.Join(t.TempDir(), "other.key")
	tend(e, "keys", "rotate", otherKey)
	trim := slices.Concat([]string{"archive", "--data", data, "--before", "0s"}, bus[:2])

	first := runObserver(e, data, bus...)
	refused(t, e.TryOpslog(trim...), "no --archive")
	e.Must(first.Stop())

	first = runObserver(e, data, slices.Concat(bus, archive)...)
	observerRefuses(e, "--digest-key", t.TempDir(), slices.Concat(bus, archive, signing)...)
	observerRefuses(e, "--signing-key", t.TempDir(), slices.Concat(bus, archive, digest, []string{"--signing-key", otherKey})...)
	observerRefuses(e, "another folder", t.TempDir(), slices.Concat(bus, digest, signing)...)
	refused(t, e.TryOpslog(trim...), "another folder")
	tend(e, slices.Concat(trim, archive)...)

	secondData := t.TempDir()
	second := runObserver(e, secondData, slices.Concat(bus, archive, digest, signing)...)
	e.Must(first.Stop())
	e.Eventually("the standby to take over", func() error {
		var status struct{ Role string }
		if err := second.Get(t.Context(), "/api/v1/status", &status); err != nil || status.Role == "active" {
			return err
		}
		return errors.New("it is " + status.Role)
	})
	e.Opslog("verify", "--server", second.URL, "--key", signing[1])
	tend(e, slices.Concat([]string{"backup", "--data", secondData, "--to", filepath.Join(t.TempDir(), "b.zip")}, bus[:2], archive, signing)...)
	e.Must(second.Stop())
	observerRefuses(e, "the same --archive", t.TempDir(), slices.Concat(bus, digest, signing)...)
}
