package log

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/opslog/opslog/events/record"
)

// plant stores a record as given, bypassing the appender.
func plant(t *testing.T, l *Log, r *record.Record) {
	must(l.js.Publish(t.Context(), "ops."+l.site+".planted", must(record.Encode(r))))
}

// writeTen leaves a closed log whose record N is about pod-N, and returns its head.
func writeTen(t *testing.T, dir string) Cursor {
	l := open(t, Options{Dir: dir})
	a := takeOver(t, l, ignore)
	var head Cursor
	for seq := 2; seq <= 10; seq++ {
		head = CursorAt(must(a.Append(t.Context(), pod(fmt.Sprintf("pod-%02d", seq))))[0])
	}
	check(t, a.Close())
	check(t, l.Close())
	return head
}

func streamFile(dir string, name ...string) string {
	return filepath.Join(dir, "jetstream", "$G", "streams", "OPSLOG_eu-1", filepath.Join(name...))
}

func flipBit(t *testing.T, path, near string) {
	data := must(os.ReadFile(path))
	data[bytes.Index(data, []byte(near))] ^= 1
	check(t, os.WriteFile(path, data, 0o600))
}

func TestFlippedBit(t *testing.T) {
	for _, seq := range []int{5, 10} {
		for _, stop := range []string{"clean stop", "crash"} {
			t.Run(fmt.Sprint("record ", seq, " after a ", stop), func(t *testing.T) {
				dir := t.TempDir()
				head := writeTen(t, dir)
				flipBit(t, streamFile(dir, "msgs", "1.blk"), fmt.Sprintf("pod-%02d", seq))
				if stop == "crash" {
					check(t, os.Remove(streamFile(dir, "msgs", "index.db")))
				}
				l := open(t, Options{Dir: dir})
				all, at, err := readAll(t.Context(), l, Cursor{})
				wantError(t, err, ErrBroken, fmt.Sprintf("record %d ", seq))
				if len(all) != seq-1 || at.Seq != uint64(seq-1) {
					t.Errorf("delivered %d records, up to %d", len(all), at.Seq)
				}
				if stop == "crash" {
					_, err = l.Appender(t.Context(), at, record.Epoch{}, ignore)
					wantError(t, err, ErrBroken, fmt.Sprintf("record %d ", seq))
					saved := must(os.ReadFile(filepath.Join(dir, fmt.Sprintf("damaged-after-%d.blk", seq-1))))
					if !bytes.Contains(saved, []byte(`"seq":10`)) {
						t.Error("the records that the server cut off were not saved")
					}
				}
				if seq == 10 || stop == "crash" {
					_, err = l.Read(t.Context(), head, ignore)
					wantError(t, err, ErrBroken, fmt.Sprintf("record %d ", seq))
				}
			})
		}
	}
}

func TestDamagedStreamIsNotReplaced(t *testing.T) {
	dir := t.TempDir()
	writeTen(t, dir)
	before := must(os.ReadFile(streamFile(dir, "msgs", "1.blk")))
	flipBit(t, streamFile(dir, "meta.inf"), "OPSLOG")
	_, err := Open(t.Context(), Options{Site: "eu-1", Dir: dir})
	wantError(t, err, ErrBroken, "could not be loaded")
	if !bytes.Equal(before, must(os.ReadFile(streamFile(dir, "msgs", "1.blk")))) {
		t.Error("the records were changed")
	}
}

func TestBrokenChain(t *testing.T) {
	for want, spoil := range map[string]func(*record.Record){
		"record 2 does not hold the hash of record 1": func(r *record.Record) { r.Prev = record.Hash(nil) },
		"record 2 is of log other":                    func(r *record.Record) { r.Log = "other" },
		"record 2 calls itself record 3":              func(r *record.Record) { r.Seq = 3 },
		"record 2 is damaged":                         func(r *record.Record) { r.Seq = 0 },
	} {
		l := open(t, Options{})
		takeOver(t, l, ignore)
		head, r := must(l.Read(t.Context(), Cursor{}, ignore)), pod("a")
		r.Log, r.Site, r.Seq, r.Prev = head.Log, l.site, 2, head.Hash
		spoil(r)
		plant(t, l, r)
		_, err := l.Read(t.Context(), Cursor{}, ignore)
		wantError(t, err, ErrBroken, want)
	}
}

func TestPurgedLogIsBroken(t *testing.T) {
	l := open(t, Options{})
	takeOver(t, l, ignore)
	check(t, l.stream.Purge(t.Context()))
	_, err := l.Read(t.Context(), Cursor{}, ignore)
	wantError(t, err, ErrBroken, "record 1 ")
}

func TestForeignCursor(t *testing.T) {
	dir := t.TempDir()
	head := writeTen(t, dir)
	l := open(t, Options{Dir: dir})
	for want, c := range map[string]Cursor{
		"of log other":          {Log: "other", Seq: 99, Hash: head.Hash},
		"beyond the head at 10": {Log: head.Log, Seq: 11, Hash: head.Hash},
		"another hash":          {Log: head.Log, Seq: 9, Hash: head.Hash},
	} {
		_, err := l.Read(t.Context(), c, ignore)
		wantError(t, err, ErrForeignCursor, want)
	}
	_, err := open(t, Options{}).Read(t.Context(), head, ignore)
	wantError(t, err, ErrForeignCursor, "empty log")

	refused := errors.New("refused")
	at, err := l.Read(t.Context(), Cursor{}, func([]*record.Record) error { return refused })
	if !errors.Is(err, refused) || at != (Cursor{}) {
		t.Errorf("after a refused batch: %v, %v", at, err)
	}
}

func TestOpenRefuses(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	writeTen(t, dir)
	for _, site := range []string{"", "a.b", "*", ">", "EU", "a b", "../x", "-a", "a\n", strings.Repeat("a", 64)} {
		if _, err := Open(ctx, Options{Site: site, Dir: dir}); err == nil || !strings.Contains(err.Error(), "site name") {
			t.Errorf("site %q: %v", site, err)
		}
	}
	_, err := Open(ctx, Options{Site: "us-1", Dir: dir})
	wantError(t, err, ErrOtherSite, `"eu-1"`)

	l := open(t, Options{Dir: dir})
	must(l.js.Publish(ctx, "ops.eu-1.epoch", []byte(`{"format":99,"seq":11}`)))
	check(t, l.Close())
	before := must(os.ReadFile(streamFile(dir, "msgs", "1.blk")))
	_, err = Open(ctx, Options{Site: "eu-1", Dir: dir})
	wantError(t, err, record.ErrNewerFormat, "format 99")
	if !bytes.Equal(before, must(os.ReadFile(streamFile(dir, "msgs", "1.blk")))) {
		t.Error("the records were changed")
	}
}

func TestEmbeddedServer(t *testing.T) {
	l := open(t, Options{})
	config := must(l.info(t.Context())).Config
	if !l.bus.embedded.Current().JetStreamConfig().SyncAlways || !config.DenyDelete || config.DenyPurge || config.Duplicates > time.Second {
		t.Errorf("server %+v, stream %+v", l.bus.embedded.Current().JetStreamConfig(), config)
	}
	descriptors, err := filepath.Glob("/proc/self/fd/*")
	if err != nil || len(descriptors) == 0 {
		t.Skip("there is no /proc in which to look for listening sockets")
	}
	var listening []string
	for _, table := range []string{"/proc/self/net/tcp", "/proc/self/net/tcp6"} {
		data, _ := os.ReadFile(table) // IPv6 may be off.
		for line := range strings.Lines(string(data)) {
			if fields := strings.Fields(line); fields[3] == "0A" {
				listening = append(listening, "socket:["+fields[9]+"]")
			}
		}
	}
	for _, descriptor := range descriptors {
		target, _ := os.Readlink(descriptor) // It may have been closed since.
		for _, socket := range listening {
			if target == socket {
				t.Errorf("the process listens on %s", socket)
			}
		}
	}
}

func TestSitesShareABus(t *testing.T) {
	address := external(t, server.Options{})
	for i, site := range []string{"eu", "eu-1"} {
		l := open(t, Options{Site: site, URL: address})
		must(takeOver(t, l, ignore).Append(t.Context(), pods(i+1)...))
		if head := must(l.Read(t.Context(), Cursor{}, ignore)); head.Seq != uint64(i+2) {
			t.Errorf("the head of %s is %d", site, head.Seq)
		}
	}
	config := streamConfig("eu")
	config.MaxMsgsPerSubject = 5
	must(open(t, Options{Site: "eu", URL: address}).js.UpdateStream(t.Context(), config))
	if _, err := Open(t.Context(), Options{Site: "eu", URL: address}); err == nil || !strings.Contains(err.Error(), "drop records") {
		t.Errorf("a stream that forgets: %v", err)
	}
}

func TestCredentialsAreNotPrinted(t *testing.T) {
	address := external(t, server.Options{Username: "site", Password: "hunter2"})
	open(t, Options{URL: "nats://site:hunter2@" + address})
	for _, userinfo := range []string{
		"nats://site:hunter3", "site:hunter3", "nats://hunter3", "nats://site:hunter%zz", "nats://site:hunter/3", "nats://site:1/hunter",
	} {
		var logged bytes.Buffer
		_, err := Open(t.Context(), Options{
			Site: "eu-1", URL: userinfo + "@" + address, Logger: slog.New(slog.NewTextHandler(&logged, nil)),
		})
		if err == nil || strings.Contains(err.Error()+logged.String(), "hunter") {
			t.Errorf("%s: %v %s", userinfo, err, &logged)
		}
	}
}
