package agent_test

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/cmd/internal/agent"
	"github.com/opslog/opslog/events/podkey"
)

func keyOf(t *testing.T, text string) podkey.Key {
	key, err := podkey.New([]byte(text))
	must(t, err)
	return key
}

// newMember starts a load from a source, which has been told of it. Done is closed when the database could start.
func newMember(t *testing.T, source *pod, script string) (p *pod, done chan struct{}) {
	p = &pod{t: t, dir: t.TempDir(), reports: make(chan agent.Report, 100)}
	p.write("agent-key", "newcomer")
	p.write("data", "needed")
	p.write("load-from", apis.DataSource{Pod: "db-0", Address: source.address, Key: keyOf(t, "first").Public()}.String())
	source.write("dump-to", "db-4/"+keyOf(t, "another").Public()+" db-3/"+keyOf(t, "newcomer").Public())
	return p, p.load(script)
}

func (p *pod) load(script string) chan struct{} {
	text, err := json.Marshal(fields{"dataLoad": shell(p.dir, script)})
	must(p.t, err)
	ctx, cancel := context.WithCancel(p.t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := agent.Load(ctx, p.options(text)); err != nil && ctx.Err() == nil {
			p.t.Error(err)
		}
	}()
	p.stop = sync.OnceFunc(func() { cancel(); <-done })
	p.t.Cleanup(p.stop)
	return done
}

// outcome skips the reports of progress.
func (p *pod) outcome() agent.Report {
	p.t.Helper()
	for {
		if r := p.next(); r.Note == "" {
			return r
		}
	}
}

func (p *pod) expectLoaded() {
	p.t.Helper()
	if r := p.outcome(); r.Action != "dataLoad" || r.Output != "loaded" || r.Key == nil {
		p.t.Fatalf("got %+v", r)
	}
}

func TestADumpArrivesWholeAndIsLoadedOnce(t *testing.T) {
	source := start(t, t.TempDir(), map[string]string{
		"dataDump": `printf $KB_TARGET_POD_NAME >for; head -c 40000000 /dev/urandom >all; cksum <all >sum; cat all`,
	})
	// It stalls near the end, so that the dump's command is over long before its output has been read.
	const script = `printf x >>loads; (head -c 39990000; sleep 1.5; cat) | cksum >sum`
	p, done := newMember(t, source, script)
	p.expectLoaded()
	if p.read("sum") != source.read("sum") || source.read("for") != "db-3" {
		t.Errorf("loaded %q of %q, which was for %q", p.read("sum"), source.read("sum"), source.read("for"))
	}
	select {
	case <-done:
		t.Fatal("the database could start before the engine had noted the load")
	default:
	}
	p.stop()
	done = p.load(script)
	p.expectLoaded()
	p.write("data", "loaded")
	<-done
	if p.read("loads") != "x" {
		t.Errorf("the loads were %q", p.read("loads"))
	}
}

func TestNothingIsLoadedOverData(t *testing.T) {
	source := start(t, t.TempDir(), map[string]string{"dataDump": "printf x >>dumps"})
	p := &pod{t: t, dir: t.TempDir()}
	p.write("data", "loaded")
	p.write("agent-key", "newcomer")
	p.write("load-from", apis.DataSource{Pod: "db-0", Address: source.address, Key: keyOf(t, "first").Public()}.String())
	source.write("dump-to", "db-3/"+keyOf(t, "newcomer").Public())
	<-p.load("printf x >>loads")
	if ran := p.read("loads") + source.read("dumps"); ran != "" {
		t.Error("it was loaded again")
	}
}

func TestHalfADumpIsNeverLoaded(t *testing.T) {
	t.Setenv("DB_PASSWORD", "hunter22")
	for name, c := range map[string]struct{ load, want string }{
		"the load reads it all":      {"cat >part; printf x >ended", "dataDump failed in db-0: exit status 3: lost *** disk"},
		"the load has no use for it": {"true", "dataDump failed in db-0"},
		"the load fails":             {"echo full >&2; exit 4", "fail"},
	} {
		t.Run(name, func(t *testing.T) {
			source := restart(t, t.TempDir(), map[string]string{
				"dataDump": `head -c 300000 /dev/zero; [ -e mended ] || { echo lost $DB_PASSWORD disk >&2; exit 3; }`,
			})
			p, _ := newMember(t, source, "[ -e mended ] || { "+c.load+"; }")
			if r := p.outcome(); r.Output != "" || !strings.Contains(r.Failure, c.want) || p.read("ended") != "" {
				t.Fatalf("got %+v, and the load saw an end: %t", r, p.read("ended") != "")
			}
			p.write("mended", "")
			source.write("mended", "")
			p.await("a later try to succeed", func() bool { return p.outcome().Output == "loaded" })
		})
	}
}

func TestASourceThatStopsIsReplaced(t *testing.T) {
	source := start(t, t.TempDir(), map[string]string{"dataDump": "echo half; sleep 1000"})
	p, _ := newMember(t, source, "cat >part; printf x >>ended")
	p.await("the load to begin", func() bool { return p.read("part") != "" })
	source.stop()
	if r := p.outcome(); r.Failure == "" || p.read("ended") != "" {
		t.Fatalf("got %+v, and the load saw an end: %t", r, p.read("ended") != "")
	}
	next := restart(t, t.TempDir(), map[string]string{"dataDump": "echo whole"})
	p.write("load-from", apis.DataSource{Pod: "db-1", Address: next.address, Key: keyOf(t, "first").Public()}.String())
	next.write("dump-to", source.read("dump-to"))
	p.await("the load to succeed", func() bool { return p.outcome().Output == "loaded" })
	if p.read("part") != "whole\n" || p.read("ended") != "x" {
		t.Errorf("loaded %q", p.read("part"))
	}
}

func TestOnlyAListedPodGetsADump(t *testing.T) {
	source := start(t, t.TempDir(), map[string]string{"dataDump": "printf x >>dumps"})
	source.write("dump-to", "db-3/"+keyOf(t, "newcomer").Public()+" db-4/ db-5")
	stranger, err := keyOf(t, "stranger").PeerTLS(keyOf(t, "first").Public())
	must(t, err)
	for _, client := range []*http.Client{source.client, {Transport: &http.Transport{TLSClientConfig: stranger}}} {
		response, err := client.Post("https://"+source.address+"/v1.0/dump", "", nil)
		must(t, err)
		must(t, response.Body.Close())
		if response.StatusCode != http.StatusForbidden {
			t.Errorf("got %s", response.Status)
		}
	}
	if r := source.call(`{"action": "dataDump"}`); r.Error != "badRequest" || source.read("dumps") != "" {
		t.Errorf("got %+v, and the dumps were %q", r, source.read("dumps"))
	}

	source.write("agent-key", "impostor")
	p, _ := newMember(t, source, "printf x >>loads")
	if r := p.outcome(); !strings.Contains(r.Failure, podkey.ErrStranger.Error()) || p.read("loads") != "" {
		t.Errorf("from a server without the source's key: got %+v", r)
	}
}
