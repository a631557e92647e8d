package agent_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/cmd/internal/agent"
	"github.com/opslog/opslog/events/podkey"
)

// A pod is an agent whose actions are shell scripts that run in its folder.
type pod struct {
	t       *testing.T
	dir     string
	address string
	url     string
	client  *http.Client
	reports chan agent.Report
	stop    func()
}

type reply struct {
	Status         int
	Output         []byte
	Error, Message string
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t *testing.T, dir string, scripts map[string]string) *pod {
	t.Parallel()
	return restart(t, dir, scripts)
}

type fields = map[string]any

func shell(dir, script string) fields {
	return fields{"periodSeconds": 1, "exec": fields{"command": []string{"sh", "-c", `cd "$0"; ` + script, dir}}}
}

func restart(t *testing.T, dir string, scripts map[string]string) *pod {
	actions := map[string]fields{}
	for name, script := range scripts {
		if actions[name] = shell(dir, script); name == "slow" {
			actions[name]["timeoutSeconds"] = 2
		}
	}
	return serve(t, dir, actions)
}

func serve(t *testing.T, dir string, actions map[string]fields) *pod {
	text, err := json.Marshal(actions)
	must(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	p := &pod{t: t, dir: dir, address: listener.Addr().String(), reports: make(chan agent.Report, 100)}
	p.url = "https://" + p.address + "/v1.0/action"
	p.write("token", "right")
	p.write("agent-key", "first")
	p.client = pinnedTo(t, "first")
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- agent.Serve(ctx, listener, p.options(text)) }()
	p.stop = sync.OnceFunc(func() { cancel(); must(t, <-done) })
	t.Cleanup(p.stop)
	return p
}

func (p *pod) options(actions []byte) agent.Options {
	return agent.Options{
		Pod: "db-0", Actions: string(actions), Roles: []string{"leader", "follower"}, Keyed: true, Vars: []string{"A", "LD_PRELOAD"},
		OutputTests: []appsv1.ActionAssertion{
			{Stdout: &appsv1.OutputMatcher{Contains: new("green")}}, {Stderr: &appsv1.OutputMatcher{Contains: new("down")}},
		},
		Inputs: p.dir, State: p.dir, Logger: slog.New(slog.DiscardHandler),
		Report: func(_ context.Context, r agent.Report) error { p.reports <- r; return nil },
	}
}

func (p *pod) next() agent.Report {
	p.t.Helper()
	select {
	case r := <-p.reports:
		return r
	case <-time.After(time.Minute):
		p.t.Fatal("no report came")
		return agent.Report{}
	}
}

func pinnedTo(t *testing.T, text string) *http.Client {
	key, err := podkey.New([]byte(text))
	must(t, err)
	return &http.Client{Transport: &http.Transport{TLSClientConfig: key.ClientTLS(), DisableKeepAlives: true}}
}

func (p *pod) write(name, text string) {
	path := filepath.Join(p.dir, name)
	must(p.t, os.WriteFile(path+".next", []byte(text), 0o600))
	must(p.t, os.Rename(path+".next", path))
}

func (p *pod) read(name string) string {
	text, _ := os.ReadFile(filepath.Join(p.dir, name))
	return string(text)
}

func (p *pod) await(what string, holds func() bool) {
	p.t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			p.t.Fatal("gave up waiting for " + what)
		}
	}
}

func (p *pod) post(ctx context.Context, token, epoch, body string) (r reply) {
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, p.url, strings.NewReader(body))
	request.Header.Set("Authorization", "Bearer "+token)
	request.Header.Set("Opslog-Epoch", epoch)
	response, err := p.client.Do(request)
	if err != nil {
		return reply{Error: err.Error()}
	}
	defer response.Body.Close()
	if err := json.NewDecoder(response.Body).Decode(&r); err != nil {
		p.t.Error(err)
	}
	r.Status = response.StatusCode
	return r
}

func (p *pod) call(body string) reply { return p.post(p.t.Context(), "right", "5", body) }

func TestOnlyTheCurrentEngineIsServed(t *testing.T) {
	scripts := map[string]string{"mark": "printf x >>marks"}
	p := start(t, t.TempDir(), scripts)
	expect := func(token, epoch string, status int) {
		t.Helper()
		before := p.read("marks")
		r := p.post(t.Context(), token, epoch, `{"action": "mark"}`)
		if ran := p.read("marks") != before; r.Status != status || ran != (status == http.StatusOK) {
			t.Errorf("token %q, epoch %q: got %+v, and it ran: %t", token, epoch, r, ran)
		}
	}
	expect("", "5", http.StatusUnauthorized)
	expect("wrong", "99", http.StatusUnauthorized) // which must not raise the fence
	expect("right", "", http.StatusBadRequest)
	expect("right", "5", http.StatusOK)
	expect("right", "6", http.StatusOK)
	expect("right", "5", http.StatusConflict)

	p.stop()
	p = restart(t, p.dir, scripts)
	expect("right", "5", http.StatusConflict)
	p.write("token", "new")
	expect("right", "6", http.StatusUnauthorized)
	expect("new", "6", http.StatusOK)
	p.write("token", "")
	expect("", "6", http.StatusUnauthorized)
}

func TestOnlyTLSWithThePodsKeyIsServed(t *testing.T) {
	p := start(t, t.TempDir(), map[string]string{"mark": "printf x >>marks"})
	url := strings.Replace(p.url, "https", "http", 1)
	plain, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader(`{"action": "mark"}`))
	must(t, err)
	plain.Header = http.Header{"Authorization": {"Bearer right"}, "Opslog-Epoch": {"5"}}
	// The server may hang up before its refusal is read.
	if response, err := http.DefaultClient.Do(plain); err == nil {
		must(t, response.Body.Close())
	}
	p.write("agent-key", "second")
	if r := p.call(`{"action": "mark"}`); !strings.Contains(r.Error, podkey.ErrStranger.Error()) {
		t.Errorf("with the old key pinned: got %+v", r)
	}
	p.client = pinnedTo(t, "second")
	if r := p.call(`{"action": "mark"}`); r.Error != "" || p.read("marks") != "x" {
		t.Errorf("got %+v, and the runs were %q; want only the last to run", r, p.read("marks"))
	}
}

func TestOnlyDeclaredParametersAreSet(t *testing.T) {
	p := start(t, t.TempDir(), map[string]string{"memberJoin": "printf x >>marks"})
	for name, taken := range map[string]bool{
		"A": true, "KB_JOIN_MEMBER_POD_NAME": true,
		"B": false, "BASH_ENV": false, "PATH": false, "KB_ACCOUNT_STATEMENT": false, "OPSLOG_ACTIONS": false,
		"LD_PRELOAD": false, // though the definition declares it
	} {
		before := p.read("marks")
		r := p.call(fmt.Sprintf(`{"action": "memberJoin", "parameters": {%q: "/bin"}}`, name))
		if ran := p.read("marks") != before; ran != taken || (r.Error == "badRequest") == taken {
			t.Errorf("%s: got %+v, and it ran: %t", name, r, ran)
		}
	}
}

func TestAnswers(t *testing.T) {
	p := start(t, t.TempDir(), map[string]string{
		"echo":  `printf %s "$A"`,
		"flood": `yes | head -c 5000000; yes line | head -c 5000000 >&2; echo the cause >&2; exit $A`,
	})
	const text = "$(touch made) `touch made`; \"'\n"
	if r := p.call(fmt.Sprintf(`{"action": "echo", "parameters": {"A": %q}}`, text)); string(r.Output) != text || r.Error != "" {
		t.Errorf("a parameter came out as %+v", r)
	}
	if r := p.call(`{"action": "flood", "parameters": {"A": "0"}}`); len(r.Output) != 64<<10 || r.Error != "" {
		t.Errorf("got %d bytes and %q", len(r.Output), r.Message)
	}
	if r := p.call(`{"action": "flood", "parameters": {"A": "3"}}`); r.Error != "failed" || len(r.Message) > 1000 ||
		!strings.HasPrefix(r.Message, "exit status 3: …line\n") || !strings.HasSuffix(r.Message, "the cause") {
		t.Errorf("got %+v", r)
	}
	for body, want := range map[string]string{
		`{"action": "other"}`:                               "notDefined",
		`{"action": "echo", "parameters": {"A=B": "c"}}`:    "badRequest",
		`{"action": "echo", "parameters": {"A": "\u0000"}}`: "badRequest",
		`{"action": `: "badRequest",
		`{"action": "` + strings.Repeat("x", 1<<20) + `"}`: "badRequest",
	} {
		if r := p.call(body); r.Error != want || r.Status != http.StatusOK {
			t.Errorf("%.60s: got %.200v, want %s", body, r, want)
		}
	}
}

func TestTimeoutKillsAllThatTheActionStarted(t *testing.T) {
	p := start(t, t.TempDir(), map[string]string{"slow": "mkfifo held; sleep 1000 3<>held & wait"})
	if r := p.call(`{"action": "slow"}`); r.Error != "timedOut" {
		t.Fatalf("got %+v", r)
	}
	p.await("the child to let go of its pipe", func() bool {
		pipe, err := os.OpenFile(filepath.Join(p.dir, "held"), os.O_WRONLY|syscall.O_NONBLOCK, 0)
		if err == nil {
			_ = pipe.Close()
		}
		return err != nil
	})
}

func TestAnActionOutlivesItsCallerAndItsRepeatWaits(t *testing.T) {
	p := start(t, t.TempDir(), map[string]string{"step": "printf '(' >>marks; until [ -e go ]; do sleep 0.05; done; printf ')' >>marks"})
	ctx, die := context.WithCancel(t.Context())
	go p.post(ctx, "right", "5", `{"action": "step"}`)
	p.await("the action to begin", func() bool { return p.read("marks") == "(" })
	die()

	overtaken, repeat := make(chan reply), make(chan reply)
	go func() { overtaken <- p.post(t.Context(), "right", "6", `{"action": "step"}`) }()
	p.await("the second call to arrive", func() bool { return p.read("epoch") == "6" })
	go func() { repeat <- p.post(t.Context(), "right", "7", `{"action": "step"}`) }()
	p.await("the third call to arrive", func() bool { return p.read("epoch") == "7" })
	p.write("go", "")
	if second, third := <-overtaken, <-repeat; second.Status != http.StatusConflict || third.Error != "" || p.read("marks") != "()()" {
		t.Errorf("got %+v and %+v, and the runs were %s", second, third, p.read("marks"))
	}
}

func TestRoleIsReportedUntilTheLabelAgrees(t *testing.T) {
	p := start(t, t.TempDir(), map[string]string{"roleProbe": "printf x >>probes; cat truth"})
	expect := func(output string) {
		t.Helper()
		select {
		case r := <-p.reports:
			if r.Output != output || (r.Failure == "") != (output != "") {
				t.Fatalf("got %+v, want %q", r, output)
			}
		case <-time.After(time.Minute):
			t.Fatalf("%q was not reported", output)
		}
	}
	expect("")
	p.write("truth", "Leader\n")
	expect("Leader")
	expect("Leader")
	p.write("role", "leader")
	probes := len(p.read("probes"))
	p.await("longer than the next repeat would take", func() bool { return len(p.read("probes")) > probes+5 })
	p.write("truth", "follower")
	expect("follower")
}

func TestReportsAreNumberedWithoutAClock(t *testing.T) {
	scripts := map[string]string{"roleProbe": "cat truth 2>/dev/null || echo leader"}
	p := start(t, t.TempDir(), scripts)
	// Repeats of earlier reports may still be on their way.
	next := func(after uint64) (r agent.Report) {
		t.Helper()
		for r.Number <= after {
			select {
			case r = <-p.reports:
			case <-time.After(time.Minute):
				t.Fatalf("no report came after number %d", after)
			}
		}
		return r
	}
	expect := func(r agent.Report, number uint64, output string) {
		t.Helper()
		if r.Number != number || r.Output != output || r.Key == nil {
			t.Fatalf("got %+v, want %s signed as number %d", r, output, number)
		}
	}
	expect(next(0), 1, "leader")
	expect(next(0), 1, "leader") // The engine has not taken it.
	p.write("truth", "follower")
	expect(next(1), 2, "follower")
	p.write("report", "2")
	expect(next(2), 3, "follower") // It was taken, and the label still disagrees.
	p.stop()
	p = restart(t, p.dir, scripts)
	expect(next(0), 4, "follower")
}
