package hub

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/opslog/opslog/cmd/internal/client"
	"github.com/opslog/opslog/cmd/internal/fleet/uplink"
	"github.com/opslog/opslog/deploy"
	"github.com/opslog/opslog/events/link"
	"github.com/opslog/opslog/events/log"
	"github.com/opslog/opslog/events/log/embedded"
	"github.com/opslog/opslog/events/proof"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/audit"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/projector"
	"github.com/opslog/opslog/store"
	"github.com/opslog/opslog/test/model"
	"github.com/opslog/opslog/test/sandbox"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func get[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		must(t, err)
		return value
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func fails(t testing.TB, err error, says string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), says) {
		t.Errorf("got %v, want an error with %q", err, says)
	}
}

// history returns the log of an engine that creates etcd on the model of Kubernetes, and then scales it in ops named grow-N.
func history(ops int) ([]*record.Record, error) {
	e := model.NewEngine(model.New(model.Options{}))
	var manifests [][]byte
	for _, folder := range []fs.FS{deploy.Definitions, deploy.Examples} {
		manifest, err := fs.ReadFile(folder, "etcd.yaml")
		if err != nil {
			return nil, err
		}
		manifests = append(manifests, manifest)
	}
	for i := range ops {
		manifests = append(manifests, fmt.Appendf(nil,
			`{kind: OpsRequest, metadata: {name: grow-%d}, spec: {clusterName: meta, type: VerticalScaling,
			verticalScaling: [{componentName: etcd, limits: {cpu: %dm, memory: 1Gi}}]}}`, i+1, 200+i))
	}
	for _, manifest := range manifests {
		if err := e.World.Apply("kubectl", []byte("---\n"+string(manifest))); err != nil {
			return nil, err
		}
		if _, err := e.Settle(time.Hour); err != nil {
			return nil, err
		}
	}
	return e.Log, nil
}

var twoOps = sync.OnceValues(func() ([]*record.Record, error) { return history(2) })

// A testHub is a hub in this process, which keeps its ports over a restart.
type testHub struct {
	*Hub
	t       testing.TB
	options Options
}

func freeAddress(t testing.TB) string {
	listener := get(net.Listen("tcp", "127.0.0.1:0"))(t)
	defer listener.Close()
	return listener.Addr().String()
}

func startHub(t testing.TB, edits ...func(*Options)) *testHub {
	h := &testHub{t: t, options: Options{
		Folder: Folder(t.TempDir()), LeafListen: freeAddress(t), EventsListen: freeAddress(t), SilentAfter: 2 * time.Second,
		Logger: logger(t, "hub"),
	}}
	for _, edit := range edits {
		edit(&h.options)
	}
	h.start()
	t.Cleanup(func() { h.Close() })
	return h
}

func logger(t testing.TB, who string) *slog.Logger {
	if _, benchmark := t.(*testing.B); benchmark {
		return slog.New(slog.DiscardHandler)
	}
	return slog.New(slog.NewTextHandler(t.Output(), nil)).With("who", who)
}

func (h *testHub) start() {
	h.Hub = get(Start(context.Background(), h.options))(h.t)
	sandbox.Eventually(h.t, "the hub to be ready", h.ready)
}

func (h *testHub) client(site string) *client.Client {
	client := client.InProcess(h.Handler())
	client.Site = site
	return client
}

func enrol(t testing.TB, folder Folder, who Member) (credentials string) {
	credentials = filepath.Join(t.TempDir(), who.Name+".creds")
	must(t, folder.Enrol(t.Context(), who, true, func(file []byte) error { return os.WriteFile(credentials, file, 0o600) }))
	return credentials
}

func (h *testHub) await(name, what string, holds func(explain.Site) bool) (site explain.Site) {
	h.t.Helper()
	sandbox.Eventually(h.t, name+" to be "+what, func() error {
		sites, err := h.client(name).Sites(h.t.Context())
		if err != nil {
			return err
		}
		if site = sites.Items[0]; !holds(site) {
			return fmt.Errorf("it is %+v", site)
		}
		return nil
	})
	return site
}

func (h *testHub) awaitState(name string, state explain.SiteState) explain.Site {
	h.t.Helper()
	return h.await(name, string(state), func(site explain.Site) bool { return site.State == state })
}

func (h *testHub) awaitAlarm(name, reason string) explain.Site {
	h.t.Helper()
	return h.await(name, reason, func(site explain.Site) bool { return site.Alarm != nil && site.Alarm.Reason == reason })
}

// awaitCopy waits until the hub has checked all of a site's log, and then verifies its copy against the site's own signature.
func (h *testHub) awaitCopy(s *testSite) {
	h.t.Helper()
	head := get(s.signer.Head(s.views))(h.t)
	h.await(s.name, "caught up", func(site explain.Site) bool { return site.State == explain.SiteConnected && site.Signed == head.Size })
	report := get(proof.Verify(h.client(s.name).Log(h.t.Context()), s.keys, proof.Held{Earlier: head.Checkpoint}))(h.t)
	if report.Fault != nil || report.Records != head.Size {
		h.t.Fatalf("the hub's copy of %d records: %+v", head.Size, report)
	}
}

func (h *testHub) verify(name string) proof.Report {
	h.t.Helper()
	head := get(h.client(name).Checkpoint(h.t.Context()))(h.t)
	keys := get(proof.ParseKeys(strings.Join(head.Keys, "\n")))(h.t)
	return get(proof.Verify(h.client(name).Log(h.t.Context()), keys, proof.Held{Current: head.Checkpoint}))(h.t)
}

// A testSite has a real log, views, leaf connection and uplink. In place of Kubernetes, it appends a recorded history.
type testSite struct {
	t           testing.TB
	name, dir   string
	credentials string
	// hub is the address that it dials, and bus an external server for its log.
	hub, bus string
	keys     *proof.Keys
	script   []*record.Record
	// active makes the site ignore a request by returning an error.
	active func() error

	log      *log.Log
	views    *store.Store
	appender *log.Appender
	signer   *audit.Signer
	stop     func()
}

func newSite(t testing.TB, folder Folder, address, name string) *testSite {
	s := &testSite{
		t: t, name: name, dir: t.TempDir(), hub: address, script: get(twoOps())(t), active: func() error { return nil }, stop: func() {},
	}
	s.credentials = enrol(t, folder, Member{Name: name})
	s.keys = get(proof.RotateFile(filepath.Join(t.TempDir(), "signing.key")))(t)
	t.Cleanup(func() { s.stop() })
	return s
}

func (h *testHub) site(name string) *testSite {
	return newSite(h.t, h.options.Folder, h.options.LeafListen, name)
}

func (s *testSite) hubURL() []*url.URL { return get(link.ParseHub(s.hub))(s.t) }

func (s *testSite) start() *testSite {
	t, ctx := s.t, context.Background()
	options := log.Options{
		Site: s.name, Dir: filepath.Join(s.dir, "log"), URL: s.bus, Archive: filepath.Join(s.dir, "archive"), Logger: logger(t, s.name),
	}
	if s.hub != "" {
		options.Leaf = embedded.NewLeaf(get(link.ReadCredentials(s.credentials))(t), s.hubURL())
	}
	sandbox.Eventually(t, "the log to open", func() (err error) { s.log, err = log.Open(ctx, options); return err })
	s.views = store.Memory()
	fold := func(records []*record.Record) error {
		_, err := projector.Apply(s.views, records)
		return err
	}
	epoch := *s.script[0].Epoch
	s.appender = get(s.log.Appender(ctx, get(s.log.Read(ctx, log.Cursor{}, fold))(t), epoch, fold))(t)
	s.signer = &audit.Signer{Keys: func() *proof.Keys { return s.keys }}
	u := &uplink.Uplink{
		Site: s.name, Epoch: epoch, Log: s.log, Views: s.views, Signer: s.signer, Active: s.active, Logger: options.Logger,
		Inbox: &uplink.Inbox{Site: s.name, Views: s.views, Append: s.appender.Append, Logger: options.Logger},
	}
	sandbox.Eventually(t, "the log to be held", func() error { return uplink.Retain(ctx, s.log) })
	ctx, cancel := context.WithCancel(ctx)
	ended := make(chan error)
	go func() { ended <- u.Run(ctx) }()
	s.stop = sync.OnceFunc(func() {
		cancel()
		must(t, errors.Join(<-ended, s.appender.Close(), s.log.Close()))
	})
	return s
}

func (s *testSite) head() uint64 { return get(s.signer.Head(s.views))(s.t).Size }

// play appends the script up to a record. Decisions name records by number, so nothing else may have been appended.
func (s *testSite) play(through int) *testSite {
	get(s.appender.Append(s.t.Context(), s.script[s.head():through]...))(s.t)
	return s
}

func (s *testSite) playAll() *testSite { return s.play(len(s.script)) }

// midway is a record at which the second op is running.
func (s *testSite) midway() int {
	for _, r := range s.script {
		if r.Decision != nil && len(r.Decision.Ops) > 0 && r.Decision.Ops[0].Name == "grow-2" &&
			r.Decision.Ops[0].Status.Progress == "1/3" {
			return int(r.Seq)
		}
	}
	s.t.Fatal("the script has no such record")
	return 0
}

// observe appends records that say nothing but a name.
func (s *testSite) observe(name string, count int) *testSite {
	var records []*record.Record
	for i := range count {
		records = append(records, &record.Record{Observation: &record.Object{
			Ref: record.Ref{Kind: record.KindStorageClass, Name: name + "-" + strconv.Itoa(i)},
			UID: name, ResourceVersion: "1", StorageClass: &record.StorageClass{},
		}})
	}
	get(s.appender.Append(s.t.Context(), records...))(s.t)
	return s
}

func (s *testSite) archive() log.Archived {
	return get(s.log.Archive(s.t.Context(), s.keys, time.Now().Add(time.Hour), get(s.log.Mirrored(s.t.Context()))(s.t)))(s.t)
}

// A wire is a link that can be cut.
type wire struct {
	address string
	mu      sync.Mutex
	isCut   bool
	open    []net.Conn
}

func newWire(t testing.TB, to string) *wire {
	listener := get(net.Listen("tcp", "127.0.0.1:0"))(t)
	w := &wire{address: listener.Addr().String()}
	t.Cleanup(func() { _ = listener.Close(); w.cut(true) })
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			w.join(near, to)
		}
	}()
	return w
}

func (w *wire) join(near net.Conn, to string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.isCut {
		if far, err := net.Dial("tcp", to); err == nil {
			w.open = append(w.open, near, far)
			go func() { _, _ = io.Copy(near, far); _ = near.Close() }()
			go func() { _, _ = io.Copy(far, near); _ = far.Close() }()
			return
		}
	}
	_ = near.Close()
}

func (w *wire) cut(cut bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, conn := range w.open {
		_ = conn.Close()
	}
	w.isCut, w.open = cut, nil
}
