package notify

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/store"
)

// The URLs are never dialled: a rig is their transport.
const (
	secret = "s3cr3t"
	first  = "http://first.invalid/" + secret
	second = "http://second.invalid/" + secret
)

// A rig is a notifier on a fake clock, with all that surrounds it.
type rig struct {
	t     *testing.T
	site  string
	views *store.Store
	stop  func()

	mu     sync.Mutex
	answer explain.Answer
	saved  []byte
	saves  int
	// broken is the store's error, and inactive the lease's.
	broken, inactive error
	// reply, if set, answers in place of a 200.
	reply  func(*http.Request, string) (*http.Response, error)
	posts  []post
	output bytes.Buffer
}

type post struct {
	host, body string
	at         time.Time
	taken      bool
}

func withRig(t *testing.T, test func(r *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, site: "eu", views: store.Memory(), stop: func() {}}
		transport = r
		defer func() {
			r.stop()
			time.Sleep(stopGrace)
			transport = http.DefaultTransport
			if output := r.output.String(); strings.Contains(output+string(r.saved), secret) || strings.Contains(output, ".invalid") {
				t.Errorf("the URL shows:\n%s\n%s", output, r.saved)
			}
		}()
		test(r)
	})
}

// start stops the last notifier, and runs another on the same store.
func (r *rig) start(urls ...string) {
	r.stop()
	options, err := Settings{URLs: urls}.Options()
	if err != nil {
		r.t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(r.t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		Run(ctx, options, Source{
			API: r, URL: "http://127.0.0.1:7070", Site: r.site, Store: r, Logger: slog.New(slog.NewTextHandler(&r.output, nil)),
			Read:   func(_ string, fn func(*store.Tx) error) error { return r.views.Read(fn) },
			Active: func() (err error) { r.do(func() { err = r.inactive }); return err },
			Posts:  prometheus.NewCounterVec(prometheus.CounterOpts{Name: "posts"}, []string{"receiver", "result"}),
		})
	})
	r.stop = func() { cancel(); running.Wait() }
	synctest.Wait()
}

func (r *rig) do(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}

// show makes the items the answer, and lets time pass.
func (r *rig) show(d time.Duration, items ...explain.Item) {
	r.do(func() { r.answer.Items = items })
	time.Sleep(d)
}

func (r *rig) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	r.do(func() { _ = json.NewEncoder(w).Encode(r.answer) })
}

func (r *rig) Load(context.Context) (value []byte, err error) {
	r.do(func() { value, err = r.saved, r.broken })
	return value, err
}

func (r *rig) Save(_ context.Context, value []byte) (err error) {
	r.do(func() {
		if err = r.broken; err == nil {
			r.saved, r.saves = value, r.saves+1
		}
	})
	return err
}

func (r *rig) RoundTrip(request *http.Request) (response *http.Response, err error) {
	body, _ := io.ReadAll(request.Body)
	p, reply := post{host: request.URL.Host, body: string(body), at: time.Now()}, r.reply
	if response = status(http.StatusOK); reply != nil {
		response, err = reply(request, p.body)
	}
	p.taken = err == nil && response.StatusCode == http.StatusOK
	r.do(func() { r.posts = append(r.posts, p) })
	return response, err
}

func status(code int, header ...string) *http.Response {
	response := &http.Response{StatusCode: code, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(first))}
	if len(header) > 0 {
		response.Header.Set(header[0], header[1])
	}
	return response
}

var errDown = errors.New("it is down")

type event struct {
	ID, Type string
	Data     struct {
		Title string
		Message
	}
}

// events returns the CloudEvents that a receiver has taken.
func (r *rig) events(url string) (events []event) {
	r.do(func() {
		for _, p := range r.posts {
			var e event
			if p.taken && strings.Contains(url, p.host) && json.Unmarshal([]byte(p.body), &e) == nil {
				events = append(events, e)
			}
		}
	})
	return events
}

// expect checks all that a receiver has taken, each as "TYPE CLUSTER REASON".
func (r *rig) expect(url string, want ...string) []event {
	r.t.Helper()
	var got []string
	events := r.events(url)
	for _, e := range events {
		got = append(got, explain.Join(" ", strings.TrimPrefix(e.Type, "io.opslog.notice."), e.Data.Cluster, e.Data.Reason))
	}
	if !slices.Equal(got, want) {
		r.t.Fatalf("got %q, want %q", got, want)
	}
	return events
}

// cluster returns a Cluster's item. A wait is "REASON OBJECT", with a ! before it if it needs a person.
func cluster(name string, waits ...string) explain.Item {
	item := explain.Item{Kind: record.KindCluster, Op: explain.Op{Namespace: "shop", Name: name, Cluster: name, UID: "uid-" + name}}
	for _, text := range waits {
		text, urgent := strings.CutPrefix(text, "!")
		reason, object, _ := strings.Cut(text, " ")
		w := record.Wait{Reason: record.Reason(reason), Object: object, Detail: "what was seen", Next: "what to do"}
		item.Waits, item.NeedsPerson = append(item.Waits, explain.Wait{Wait: w, NeedsPerson: urgent}), item.NeedsPerson || urgent
		if item.Cause == "" {
			item.Cause = text
		}
	}
	return item
}

func op(name, of string, waits ...string) explain.Item {
	item := cluster(of, waits...)
	item.Kind, item.Name, item.Type, item.UID = record.KindOpsRequest, name, "Restart", "uid-"+name
	for i := range item.Waits {
		item.Waits[i].Op = name
	}
	return item
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
