package log

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/opslog/opslog/events/record"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err, target error, text string) {
	t.Helper()
	if !errors.Is(err, target) || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v; want %q with %q", err, target, text)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

func open(t testing.TB, opts Options) *Log {
	t.Helper()
	if opts.Site == "" {
		opts.Site = "eu-1"
	}
	if opts.Dir == "" {
		opts.Dir = t.TempDir()
	}
	l, err := Open(t.Context(), opts)
	check(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l
}

func ignore([]*record.Record) error { return nil }

func readAll(ctx context.Context, l *Log, after Cursor) (all []*record.Record, head Cursor, err error) {
	head, err = l.Read(ctx, after, func(batch []*record.Record) error {
		all = append(all, batch...)
		return nil
	})
	return all, head, err
}

func takeOver(t testing.TB, l *Log, committed func([]*record.Record) error) *Appender {
	t.Helper()
	head, err := l.Read(t.Context(), Cursor{}, ignore)
	check(t, err)
	a, err := l.Appender(t.Context(), head, record.Epoch{Mode: record.ModeStandalone}, committed)
	check(t, err)
	t.Cleanup(func() { _ = a.Close() })
	return a
}

func pod(name string) *record.Record {
	return &record.Record{Observation: &record.Object{
		Ref: record.Ref{Kind: record.KindPod, Namespace: "demo", Name: name}, Cluster: "orders", Pod: &record.Pod{},
	}}
}

func pods(n int) []*record.Record {
	recs := make([]*record.Record, n)
	for i := range recs {
		recs[i] = pod("orders-0")
	}
	return recs
}

// external starts a server on loopback and returns its address.
func external(t testing.TB, opts server.Options) string {
	t.Helper()
	return externalServer(t, opts).Addr().String()
}

func externalServer(t testing.TB, opts server.Options) *server.Server {
	t.Helper()
	opts.Host, opts.Port, opts.JetStream, opts.StoreDir, opts.NoSigs = "127.0.0.1", server.RANDOM_PORT, true, t.TempDir(), true
	s := must(server.NewServer(&opts))
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	if !s.ReadyForConnections(time.Minute) {
		t.Fatal("the server did not start")
	}
	return s
}
