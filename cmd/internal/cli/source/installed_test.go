package source

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/spf13/cobra"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/client-go/rest"

	"github.com/opslog/opslog/cmd/internal/client"
	"github.com/opslog/opslog/cmd/internal/kube/kubeconfig"
)

// announced holds the releases of the tests, by their namespaces.
var announced = map[string]string{"wide": "site=eu", "narrow": "site=us&watches=theirs", "hub": "role=hub", "hub2": "role=hub"}

// standInCluster plays an API server with releases, each of which gives its namespace as its version.
// It finds the name of the first login taken.
func standInCluster(t *testing.T, releases string) *httptest.Server {
	mux, logins := http.NewServeMux(), atomic.Int32{}
	mux.HandleFunc("/apis/authorization.k8s.io/", func(w http.ResponseWriter, _ *http.Request) {
		var review authorizationv1.SelfSubjectRulesReview
		for name := range strings.FieldsSeq(releases) {
			review.Status.NonResourceRules = append(review.Status.NonResourceRules, authorizationv1.NonResourceRule{
				NonResourceURLs: []string{"/opslog.io/release?service=opslog&namespace=" + name + "&" + announced[name]}})
		}
		_ = json.NewEncoder(w).Encode(review)
	})
	mux.HandleFunc("/apis/authentication.k8s.io/", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "{}") })
	mux.HandleFunc("/apis/events.k8s.io/", func(w http.ResponseWriter, _ *http.Request) {
		if logins.Add(1) == 1 {
			w.WriteHeader(http.StatusConflict)
			fmt.Fprint(w, `{"apiVersion": "v1", "kind": "Status", "status": "Failure", "reason": "AlreadyExists", "code": 409}`)
			return
		}
		fmt.Fprint(w, "{}")
	})
	mux.HandleFunc("/api/v1/namespaces/{release}/services/", func(w http.ResponseWriter, r *http.Request) {
		_ = json.NewEncoder(w).Encode(client.Status{Version: r.PathValue("release")})
	})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		mux.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	path := filepath.Join(t.TempDir(), "kubeconfig")
	config := fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: prod, contexts: [{name: prod, context: {cluster: prod}}],
		clusters: [{name: prod, cluster: {server: %q}}], users: [{name: sre, user: {}}]}`, server.URL)
	if err := os.WriteFile(path, []byte("---\n"+config), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("KUBECONFIG", path)
	t.Setenv("OPSLOG_SERVER", "")
	return server
}

// standInLocal plays the server on this machine: an engine of the cluster, a hub, or else nothing.
func standInLocal(t *testing.T, kind string, cluster *httptest.Server) {
	status := client.Status{Version: "local"}
	if kind == "engine" {
		status.Site = "laptop"
		status.Kubernetes, _ = kubeconfig.Identify(t.Context(), &rest.Config{Host: cluster.URL}) // The endpoint is enough.
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(status) }))
	t.Cleanup(server.Close)
	if kind == "" {
		server.Close()
	}
	localServer = server.URL
	t.Cleanup(func() { localServer = defaultServer })
}

// whoAnswers opens a source, and tells in one line who answers, the notes and the flags to ask again; or else the error.
func whoAnswers(t *testing.T, args string, prepare func(*Flags)) string {
	var notes strings.Builder
	cmd := &cobra.Command{}
	cmd.SetContext(t.Context())
	cmd.SetErr(&notes)
	flags := AddFlags(cmd)
	if err := cmd.ParseFlags(strings.Fields(args)); err != nil {
		t.Fatal(err)
	}
	if prepare != nil {
		prepare(flags)
	}
	s, err := flags.Open(cmd)
	if err != nil {
		return err.Error()
	}
	status, err := s.Status(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return fmt.Sprintf("%s [%s]%s", status.Version, strings.TrimSpace(notes.String()), flags.Again())
}

func TestWhichServerAnswers(t *testing.T) {
	const narrow, hub = "kube://narrow/opslog (site us, only theirs)", "kube://hub/opslog (a hub)"
	const wide = "kube://wide/opslog (site eu, all namespaces)"
	const toNarrow = "narrow [Of the releases in this cluster, this asks " + narrow + ".] --server kube://narrow/opslog"
	const toHub = "hub [No engine in this cluster fits, so this asks " + hub + ", which tells of its sites.]"
	toLocal := func(other string) string {
		return "local [This asks the server on this machine. To ask " + other + " instead, name it in OPSLOG_SERVER.]"
	}
	onlyHub, onlyEngine := (*Flags).OnlyHub, func(f *Flags) { f.onlyEngine = true }
	fileOfTheirs := func(f *Flags) { f.AboutNamespace("theirs") }
	for _, c := range []struct {
		local, releases, args string
		prepare               func(*Flags)
		want                  string
	}{
		{"", "wide", "", nil, "wide []"},
		{"", "narrow", "-A", nil, "narrow []"},
		{"", "narrow", "-n mine", nil, "no release in this cluster watches namespace mine; it has " + narrow},
		{"", "wide narrow", "-A", nil, "wide [] --server kube://wide/opslog"},
		{"", "wide narrow", "-n theirs", nil,
			"more than one release watches namespace theirs: " + narrow + " and " + wide + "; name one in OPSLOG_SERVER"},
		{"", "wide narrow", "--site us", nil, toNarrow},
		{"", "wide narrow", "--server kube://narrow/opslog", nil, "narrow [] --server kube://narrow/opslog"},
		{"", "wide", "--server kube://a/b", nil, "cannot ask kube://a/b: no release in this cluster is kube://a/b; it has " + wide},
		{"", "wide", "--site us", nil, "no release in this cluster knows site us; it has " + wide},
		{"", "wide narrow", "", fileOfTheirs,
			"more than one release watches namespace theirs: " + narrow + " and " + wide + "; name one in OPSLOG_SERVER"},
		{"", "wide narrow", "-n mine", fileOfTheirs, "wide [] --server kube://wide/opslog"},
		{"", "wide", "--user sre --as ann --as-group a --as-group b --token secret", nil,
			"wide [] --user sre --as ann --as-group a --as-group b"},

		{"", "hub", "", nil, toHub},
		{"", "hub", "", onlyHub, "hub []"},
		{"", "hub", "", onlyEngine, "no release in this cluster watches namespace default; it has " + hub},
		{"", "hub wide", "--site us", nil, toHub + " --server kube://hub/opslog"},
		{"", "wide", "", onlyHub, "no release in this cluster is a hub; it has " + wide},
		{"", "hub hub2", "", nil, "more than one release is a hub: " + hub + " and kube://hub2/opslog (a hub); name one in OPSLOG_SERVER"},

		{"engine", "", "", nil, "local []"},
		{"engine", "wide", "", nil, toLocal(wide)},
		{"engine", "wide", "--site laptop", nil, toLocal(wide)},
		{"engine", "wide", "--site eu", nil, "wide []"},
		{"engine", "hub", "", onlyHub, "hub []"},
		{"hub", "hub wide", "", onlyHub, toLocal(hub)},
		{"hub", "hub", "--context prod", onlyHub, "hub [] --context prod"},
		{"hub", "wide", "--context prod", onlyHub, "local []"},
	} {
		standInLocal(t, c.local, standInCluster(t, c.releases))
		if got := whoAnswers(t, c.args, c.prepare); got != c.want {
			t.Errorf("local %q, releases %q, flags %q:\n got %s\nwant %s", c.local, c.releases, c.args, got, c.want)
		}
	}
}

func TestALocalServerWhileTheAPIServerIsDown(t *testing.T) {
	for _, c := range []struct {
		local   string
		prepare func(*Flags)
		want    string
	}{{"engine", nil, "local []"}, {"hub", (*Flags).OnlyHub, "cannot tell whether the cluster"}} {
		cluster := standInCluster(t, "hub wide")
		standInLocal(t, c.local, cluster)
		cluster.Close()
		if got := whoAnswers(t, "--context prod", c.prepare); !strings.HasPrefix(got, c.want) {
			t.Errorf("a local %s: got %s, want %s", c.local, got, c.want)
		}
	}
}

func TestAnEmptyNamespaceOfOnesOwnIsAnAnswer(t *testing.T) {
	s := &Source{Namespace: "mine", guessed: true}
	_, err := Ask(s, func(ops int) bool { return ops == 0 }, func(namespace string) (int, error) {
		if namespace == "" {
			return 0, &client.Error{Status: http.StatusForbidden}
		}
		return 0, nil
	})
	if err != nil || s.Namespace != "mine" {
		t.Errorf("the answer is of namespace %q: %v", s.Namespace, err)
	}
}
