package hub

import (
	"context"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/opslog/opslog/events/link"
	"github.com/opslog/opslog/events/log/embedded"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/test/sandbox"
)

// leafOf dials the hub with a site's credentials, from a server that keeps to no rule of opslog's.
func leafOf(t *testing.T, s *testSite, edit func(*server.RemoteLeafOpts)) (*server.Server, *nats.Conn) {
	leaf := embedded.NewLeaf(get(link.ReadCredentials(s.credentials))(t), s.hubURL())
	leaf.Remotes[0].DenyImports = nil
	edit(leaf.Remotes[0])
	plain := get(server.NewServer(&server.Options{DontListen: true, NoSigs: true, LeafNode: leaf}))(t)
	plain.Start()
	t.Cleanup(plain.Shutdown)
	conn := get(nats.Connect("", nats.InProcessServer(plain), nats.Timeout(sandbox.Timeout),
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {})))(t)
	t.Cleanup(conn.Close)
	return plain, conn
}

func unchanged(*server.RemoteLeafOpts) {}

func (h *testHub) stream(site, name string) jetstream.StreamState {
	return get(h.find(site).js.Stream(h.t.Context(), name))(h.t).CachedInfo().State
}

// theirs are subjects of site b, at the hub and at the site.
var theirs = []string{
	"ops.b.observation.-.-", "opslog.site.b.poll", "opslog.site.b.records", "opslog.site.b.command", queueSubject, "opslog.hub.stored.b",
	"opslog.ops.b.default.meta.succeeded", "$JS.API.STREAM.INFO.OPSLOG_b", "$JS.API.STREAM.MSG.GET.OPSLOG_b",
	"$JS.API.STREAM.MSG.GET." + queueStream,
	"$JS.API.STREAM.PURGE.OPSLOG_b", "$JS.API.STREAM.DELETE.OPSLOG_b", "$JS.API.STREAM.DELETE." + queueStream,
	"$JS.API.CONSUMER.CREATE.OPSLOG_b",
	"$JS.API.STREAM.DELETE.OPSLOG_a", "$SYS.REQ.SERVER.PING",
}

func TestOneSiteCannotReachAnother(t *testing.T) {
	t.Parallel()
	h, ctx := startHub(t), t.Context()
	a, b := h.site("a").start().observe("own", 3), h.site("b").start().observe("private", 3)
	h.awaitCopy(a)
	h.awaitCopy(b)
	a.stop()
	subjects := append([]string{link.Subjects("b").Feed(h.find("b").snapshot.Load().mirror.ID)}, theirs...)

	_, conn := leafOf(t, a, unchanged)
	heard := make(chan *nats.Msg, 10000)
	for _, subject := range append([]string{">", "opslog.>", "ops.b.>", "_INBOX_hub.>", "$JS.>"}, subjects...) {
		get(conn.ChanSubscribe(subject, heard))(t)
	}
	// What a may answer, it answers with each of b's subjects as the reply subject. That shows too that the link is up.
	// Its own server already refuses the JetStream API as one; the others reach the hub.
	polls := get(conn.SubscribeSync(link.Subjects("a").Poll()))(t)
	ownFeed := link.Subjects("a").Feed(h.find("a").snapshot.Load().mirror.ID)
	const marker = `{"seq": 1, "stream_name": "OPSLOG_b", "config": {"deliver_subject": "opslog.site.a.poll"}}`
	tryAll := func() {
		poll := get(polls.NextMsg(sandbox.Timeout))(t)
		for _, subject := range subjects {
			for _, body := range []string{"", marker} {
				for _, message := range []*nats.Msg{
					{Subject: subject, Reply: "opslog.site.a.answer"}, {Subject: poll.Reply, Reply: subject},
					{Subject: ownFeed, Reply: subject},
					{Subject: ownFeed, Reply: subject, Header: nats.Header{"Status": {"100"}, "Nats-Consumer-Stalled": {subject}}},
				} {
					message.Data = []byte(body)
					must(t, conn.PublishMsg(message))
				}
			}
		}
	}
	tryAll()
	// Meanwhile b's log, polls and commands are on the move.
	sent := get(h.client("b").Send(ctx, []byte("a private command")))(t)
	sandbox.Eventually(t, "b to record its command", func() error { _, err := h.client("b").Delivery(ctx, sent); return err })
	h.awaitCopy(b.observe("private too", 3))
	head := b.head()
	b.stop()
	get(h.client("b").Send(ctx, []byte("a private command that waits")))(t)
	tryAll()
	// The hub takes a's messages in order, so it has had them all once it asks again after a new answer.
	for range 2 {
		must(t, get(polls.NextMsg(sandbox.Timeout))(t).Respond(nil))
	}

	for len(heard) > 0 {
		message := <-heard
		own := len(message.Data) == 0 || string(message.Data) == marker
		if fromHub := strings.HasPrefix(message.Subject, "opslog.site.a."); !own && !fromHub ||
			message.Subject == "opslog.site.a.answer" || strings.Contains(string(message.Data), "private") {
			t.Errorf("a heard %s: %.200s", message.Subject, message.Data)
		}
	}
	equal(t, "records in b's mirror", h.stream("b", "OPSLOG_b").Msgs, head)
	equal(t, "commands that wait for b", h.stream("b", queueStream).Msgs, 1)
	equal(t, "commands ever queued for b", h.stream("b", queueStream).LastSeq, 2)
	equal(t, "records in a's mirror", h.stream("a", "OPSLOG_a").Msgs, 4)
	equal(t, "events", get(h.events.Stream(ctx, eventsStream))(t).CachedInfo().State.Msgs, 0)
	b.start()
	sandbox.Eventually(t, "b to record the command that waited", func() error {
		if got := b.head(); got != head+2 {
			return fmt.Errorf("it has %d records, not %d, an epoch and that command", got, head)
		}
		return nil
	})
	h.awaitCopy(b)

	_, err := h.subscribe(a.credentials)
	fails(t, err, "Authorization Violation")
}

func TestASiteCannotPassItsLogOffAsAnothers(t *testing.T) {
	t.Parallel()
	h := startHub(t)
	a, b := h.site("a"), h.site("b")
	b.credentials = a.credentials
	b.start().observe("forged", 3)
	h.awaitLinks(1)
	h.awaitCopy(h.site("c").start())
	for _, name := range []string{"a", "b"} {
		if site := h.awaitState(name, explain.SiteSilent); site.Folded != 0 || !site.LastContact.IsZero() {
			t.Errorf("%+v", site)
		}
	}
}

func TestTheHubCannotWriteASitesLog(t *testing.T) {
	t.Parallel()
	h := startHub(t)
	a := h.site("a").start().observe("own", 3)
	h.awaitCopy(a)
	conn, subjects := h.find("a").js.Conn(), link.Subjects("a")
	const log = "ops.a.observation.-.-"
	mirror := "OPSLOG_a.hub-" + h.find("a").snapshot.Load().mirror.ID
	for _, message := range []*nats.Msg{
		{Subject: log},
		{Subject: subjects.Poll(), Reply: log, Data: []byte("{}")}, {Subject: subjects.Records(), Reply: log, Data: []byte("1")},
		{Subject: subjects.Control() + ".CONSUMER.RESET." + mirror, Reply: log},
		{Subject: subjects.Control() + ".STREAM.PURGE.OPSLOG_a", Reply: subjects.Inbox() + ".x"},
		{Subject: subjects.Control() + ".STREAM.DELETE.OPSLOG_a", Reply: subjects.Inbox() + ".x"},
	} {
		must(t, conn.PublishMsg(message))
	}
	// Each subject is served in order, so these answers come after those.
	for subject, body := range map[string]string{
		subjects.Poll(): "{}", subjects.Records(): "1", subjects.Control() + ".CONSUMER.RESET." + mirror: "",
	} {
		sandbox.Eventually(t, "an answer on "+subject, func() error {
			_, err := conn.Request(subject, []byte(body), time.Second)
			return err
		})
	}
	first, last, err := a.log.Extent(t.Context())
	must(t, err)
	equal(t, "the site's stream", fmt.Sprint(first, last), "1 4")
}

func (h *testHub) awaitLinks(count int) {
	h.t.Helper()
	sandbox.Eventually(h.t, fmt.Sprint(count, " links"), func() error {
		if leafs := get(h.bus.embedded.Current().Leafz(nil))(h.t); leafs.NumLeafs != count {
			return fmt.Errorf("there are %d", leafs.NumLeafs)
		}
		return nil
	})
}

// awaitRefusal waits until a leaf with these settings has been turned away.
func awaitRefusal(t *testing.T, s *testSite, says string, edit func(*server.RemoteLeafOpts)) {
	t.Helper()
	plain, _ := leafOf(t, s, edit)
	complaints := complaints(make(chan string, 1000))
	plain.SetLogger(complaints, false, false)
	defer plain.Shutdown()
	ctx, cancel := context.WithTimeout(t.Context(), sandbox.Timeout)
	defer cancel()
	for {
		select {
		case complaint := <-complaints:
			if strings.Contains(complaint, says) {
				return
			}
		case <-ctx.Done():
			t.Fatalf("the leaf never said %q", says)
		}
	}
}

type complaints chan string

func (complaints) Noticef(string, ...any) {}
func (complaints) Warnf(string, ...any)   {}
func (complaints) Fatalf(string, ...any)  {}
func (complaints) Debugf(string, ...any)  {}
func (complaints) Tracef(string, ...any)  {}
func (c complaints) Errorf(format string, v ...any) {
	select {
	case c <- fmt.Sprintf(format, v...):
	default:
	}
}

func TestRevokingCutsASiteOff(t *testing.T) {
	t.Parallel()
	h := startHub(t)
	a := h.site("a").start().observe("before", 3)
	h.awaitCopy(a)
	held := a.head()
	must(t, h.Folder.Revoke(t.Context(), Member{Name: "a"}))
	h.awaitLinks(0)
	a.observe("after", 3)
	h.Close()
	h.start()
	awaitRefusal(t, a, "Authorization Violation", unchanged)
	equal(t, "records at the hub", h.awaitState("a", explain.SiteRevoked).Folded, held)
	if report := h.verify("a"); report.Fault != nil {
		t.Errorf("its history: %+v", report)
	}
	_, err := h.client("a").Send(t.Context(), []byte("a command"))
	fails(t, err, "revoked")

	a.stop()
	old := *a
	a.credentials = enrol(t, h.Folder, Member{Name: "a"})
	h.awaitCopy(a.start())
	awaitRefusal(t, &old, "Authorization Violation", unchanged)
}

func TestLinksUseTLS(t *testing.T) {
	t.Parallel()
	h, other := startHub(t), startHub(t)
	a := h.site("a")
	a.hub = other.LeafListen
	awaitRefusal(t, a, "certificate signed by unknown authority", unchanged)
	awaitRefusal(t, a, "Authorization Violation", func(remote *server.RemoteLeafOpts) {
		remote.TLSConfig = embedded.NewLeaf(get(link.ReadCredentials(other.site("b").credentials))(t), nil).Remotes[0].TLSConfig
	})
	for _, address := range []string{h.LeafListen, h.EventsListen} {
		greeting := make([]byte, 4096)
		conn := get(net.Dial("tcp", address))(t)
		n := get(conn.Read(greeting))(t)
		must(t, conn.Close())
		if !strings.Contains(string(greeting[:n]), `"tls_required":true`) {
			t.Errorf("%s greets with %s", address, greeting[:n])
		}
	}
}

func TestCredentialsAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	h := startHub(t)
	a := h.site("a")
	clean := string(get(os.ReadFile(a.credentials))(t))
	for _, damaged := range []string{"", clean[:len(clean)/2], clean[:strings.Index(clean, "-----BEGIN CERT")]} {
		must(t, os.WriteFile(a.credentials, []byte(damaged), 0o600))
		_, err := link.ReadCredentials(a.credentials)
		fails(t, err, "not the whole of what opslog hub enrol wrote")
	}
	_, err := link.ReadCredentials(enrol(t, h.Folder, Member{Name: "pager", Subscriber: true}))
	fails(t, err, "for a subscriber")
	must(t, os.WriteFile(a.credentials, []byte("\ufeff"+strings.ReplaceAll(clean, "\n", " \r\n    ")), 0o600))
	h.awaitCopy(a.start())
}
