package agent_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
)

func TestHTTPActions(t *testing.T) {
	t.Parallel()
	var strayed atomic.Bool
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { strayed.Store(true) }))
	defer other.Close()
	database := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch body, _ := io.ReadAll(r.Body); r.URL.Path {
		case "/role":
			fmt.Fprintln(w, "leader")
		case "/join":
			fmt.Fprint(w, r.Method, " ", r.URL.RawQuery, " ", r.Header.Get("X-Member"), " ", string(body))
		case "/away":
			http.Redirect(w, r, other.URL, http.StatusFound)
		case "/hang":
			<-r.Context().Done()
		default:
			http.Error(w, "no quorum", http.StatusServiceUnavailable)
		}
	}))
	defer database.Close()
	_, port, _ := net.SplitHostPort(database.Listener.Addr().String())
	get := func(path string) fields { return fields{"http": fields{"port": port, "path": path, "scheme": "HTTP"}} }
	p := serve(t, t.TempDir(), map[string]fields{
		"roleProbe": get("/role"), "refused": get("/other"), "away": get("/away"),
		"hang":    {"http": fields{"port": port, "path": "/hang"}, "timeoutSeconds": 1},
		"unknown": {"http": fields{"port": port, "path": "/join", "body": "{{.NOT_SET}}"}},
		"memberJoin": {"http": fields{
			"port": port, "path": "/join?voter=1", "method": "PUT", "body": `{"a": {{toJson .A}}}`,
			"headers": []fields{{"name": "X-Member", "value": "{{upper .KB_JOIN_MEMBER_POD_NAME}}"}},
		}},
	})
	if r := p.next(); r.Output != "leader" {
		t.Errorf("the probe gave %+v", r)
	}
	r := p.call(`{"action": "memberJoin", "parameters": {"KB_JOIN_MEMBER_POD_NAME": "db-3", "A": "x=\"{{y}}"}}`)
	if want := `PUT voter=1 DB-3 {"a": "x=\"{{y}}"}`; string(r.Output) != want {
		t.Errorf("the server got %q (%s), want %q", r.Output, r.Message, want)
	}
	for action, want := range map[string]string{
		"refused": "503 Service Unavailable: no quorum", "away": "302 Found", "hang": "killed after 1s", "unknown": "NOT_SET",
	} {
		if r := p.call(fmt.Sprintf(`{"action": %q}`, action)); r.Error == "" || !strings.Contains(r.Message, want) {
			t.Errorf("%s: got %+v, want %q", action, r, want)
		}
	}
	if strayed.Load() {
		t.Error("a redirect to another server was followed")
	}
}
