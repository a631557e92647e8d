package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/yaml"

	"github.com/opslog/opslog/deploy"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
	"github.com/opslog/opslog/test/sandbox/node"
)

// A guarded engine is the shared one, restarted behind TLS and a login.
type guarded struct {
	*harness.Env
	url, caFile string
	client      *http.Client
}

func guard(e *harness.Env, args ...string) guarded {
	e.T.Helper()
	dir := e.T.TempDir()
	caFile, keyFile := filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key")
	certificate, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	e.Must(errors.Join(err, os.WriteFile(caFile, certificate, 0o600), os.WriteFile(keyFile, key, 0o600)))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certificate)
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	e.StopEngine()
	engine, err := e.Sandbox.StartEngine(e.T.Context(), sandbox.EngineOptions{Binary: harness.Binary(e.T), Data: e.Data, Client: client,
		Args: append([]string{"--require-login", "--tls-cert", caFile, "--tls-key", keyFile}, args...)})
	e.Must(err)
	e.T.Cleanup(func() { e.Must(engine.Stop()) })
	return guarded{e, engine.URL, caFile, client}
}

func (g guarded) ask(token, method, path string) (int, string) {
	g.T.Helper()
	request, err := http.NewRequestWithContext(g.T.Context(), method, g.url+path, strings.NewReader("{kind: Cluster, metadata: {name: ledger}}"))
	g.Must(err)
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := g.client.Do(request)
	g.Must(err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	g.Must(err)
	return response.StatusCode, fmt.Sprint(response.Header, "\n", string(body))
}

// tokenOf makes a service account and returns its token. A binding, if given, lets it list OpsRequests.
func tokenOf(e *harness.Env, name, binding string) string {
	e.T.Helper()
	e.Kubectl("create", "serviceaccount", name)
	if binding != "" {
		role := e.Namespace + "-" + name
		e.Kubectl("create", "clusterrole", role, "--verb", "list", "--resource", "opsrequests")
		e.Kubectl("create", binding, role, "--clusterrole", role, "--serviceaccount", e.Namespace+":"+name)
	}
	return strings.TrimSpace(e.Kubectl("create", "token", name))
}

// describedRoutes reads the routes off the engine, so that one added later is tested too.
func (g guarded) describedRoutes(token string) (routes [][2]string) {
	_, answer := g.ask(token, "GET", "/api/v1/openapi.yaml")
	_, text, _ := strings.Cut(answer, "\n")
	var description struct{ Paths map[string]map[string]any }
	g.Must(yaml.Unmarshal([]byte(text), &description))
	for _, path := range slices.Sorted(maps.Keys(description.Paths)) {
		for method := range description.Paths[path] {
			routes = append(routes, [2]string{strings.ToUpper(method), path})
		}
	}
	if len(routes) < 15 {
		g.T.Fatalf("only these routes are described: %v", routes)
	}
	return routes
}

func TestATenantGetsNothingOfAnother(t *testing.T) {
	mine, theirs := harness.Serial(t), harness.Serial(t)
	ledger := harness.Database{Cluster: "ledger", Component: harness.MySQL.Component}
	mine.Create(harness.MySQL)
	example, err := fs.ReadFile(deploy.Examples, "mysql.yaml")
	theirs.Must(err)
	theirs.KubectlWith(strings.Replace(string(example), "name: orders", "name: ledger", 1), "create", "-f", "-")
	theirs.AwaitRunning(ledger)
	myOp, theirOp := mine.Submit("restart", harness.MySQL), "payroll"
	mine.AwaitSucceed(myOp, "1/1")
	theirs.Fault(node.Fault{Kind: node.Unschedulable, Name: ledger.Pod(0)})
	theirs.Opslog("cluster", "restart", ledger.Cluster, "--name", theirOp, "--auto-approve")
	theirs.AwaitWait(theirOp, "Unschedulable", "")
	theirUID, head := string(theirs.Op(theirOp).UID), mine.Head()
	secrets := []string{theirs.Namespace, ledger.Cluster, theirOp, theirUID}
	var theirRecord uint64
	for seq := head; theirRecord == 0; seq-- {
		var r any
		if mine.Must(mine.Engine.Get(t.Context(), fmt.Sprint("/api/v1/records/", seq), &r)); strings.Contains(fmt.Sprint(r), theirUID) {
			theirRecord = seq
		}
	}
	tenant, admin, nobody := tokenOf(mine, "tenant", "rolebinding"), tokenOf(mine, "admin", "clusterrolebinding"), tokenOf(mine, "nobody", "")
	g := guard(mine)

	// An error may repeat what was asked, and no more.
	leaks := func(path, answer string) bool {
		return slices.ContainsFunc(secrets, func(s string) bool { return strings.Contains(answer, s) && !strings.Contains(path, s) })
	}
	var queries []string
	for _, namespace := range []string{"", mine.Namespace, theirs.Namespace, mine.Namespace + "&namespace=" + theirs.Namespace} {
		for _, subject := range []string{"", "op=" + myOp, "op=" + theirOp, "cluster=ledger", "cluster=ledger&op=" + theirUID,
			fmt.Sprint("at=", theirRecord), fmt.Sprint("cluster=orders&at=", theirRecord), "where=" + url.QueryEscape("item.name != ''")} {
			queries = append(queries, "?namespace="+namespace+"&"+subject)
		}
	}
	var telling []string
	for _, route := range g.describedRoutes(tenant) {
		method, path := route[0], strings.Replace(route[1], "{seq}", fmt.Sprint(theirRecord), 1)
		for _, token := range []string{"", "not-a-token"} {
			if status, _ := g.ask(token, method, path); status != http.StatusUnauthorized && path != "/readyz" {
				t.Errorf("%s with token %q: %d", path, token, status)
			}
		}
		for _, query := range queries {
			if _, answer := g.ask(tenant, method, path+query); leaks(query, answer) {
				t.Errorf("the tenant got from %s%s: %.1000s", path, query, answer)
			}
			if _, answer := g.ask(nobody, method, path+query); leaks(query, answer) || strings.Contains(answer, harness.MySQL.Pod(0)) {
				t.Errorf("a user without rights got from %s%s: %.1000s", path, query, answer)
			}
		}
		if slices.ContainsFunc([]string{"?namespace=" + theirs.Namespace + "&op=" + theirOp, ""}, func(query string) bool {
			_, answer := g.ask(admin, method, path+query)
			return leaks(query, answer)
		}) {
			telling = append(telling, strings.Split(route[1], "/")[3])
		}
	}
	for _, route := range []string{"audit", "audit.csv", "clusters", "export", "lanes", "moment", "records", "report", "timeline", "what-if", "why"} {
		if !slices.Contains(telling, route) {
			t.Errorf("%s shows no secret even to one who reads all, so it was not tested", route)
		}
	}
	for seq := uint64(1); seq <= head; seq++ {
		if _, answer := g.ask(tenant, "GET", fmt.Sprint("/api/v1/records/", seq)); leaks("", answer) {
			t.Errorf("the tenant got record %d: %s", seq, answer)
		}
	}

	t.Log("routes that are not listed for tenants are closed to them")
	for path, method := range map[string]string{"/api/v1/log": "GET", "/api/v1/what-if?namespace=" + mine.Namespace: "POST"} {
		status, _ := g.ask(tenant, method, path)
		equal(t, path, status, http.StatusForbidden)
	}

	t.Log("a user without rights is refused, since an empty answer would say that all is well")
	for _, route := range []string{"why", "clusters", "audit", "audit.csv", "export", "verify", "checkpoint"} {
		for _, query := range []string{"", "?namespace=" + mine.Namespace} {
			status, _ := g.ask(nobody, "GET", "/api/v1/"+route+query)
			equal(t, route+query, status, http.StatusForbidden)
		}
	}
	status, _ := g.ask(tenant, "GET", "/api/v1/audit?namespace="+theirs.Namespace)
	equal(t, "the audit of another's namespace", status, http.StatusForbidden)

	t.Log("a tenant's checkpoint must be one that the site has signed")
	var signed struct {
		Checkpoint string
		Size       int
	}
	_, answer := g.ask(tenant, "GET", "/api/v1/checkpoint")
	_, body, _ := strings.Cut(answer, "\n")
	mine.Must(json.Unmarshal([]byte(body), &signed))
	madeUp := strings.Replace(signed.Checkpoint, fmt.Sprintf("\n%d\n", signed.Size), "\n1\n", 1)
	for checkpoint, refused := range map[string]bool{signed.Checkpoint: false, madeUp: true} {
		status, answer := g.ask(tenant, "GET", "/api/v1/export?checkpoint="+url.QueryEscape(checkpoint))
		// The last record of a true checkpoint may be another tenant's, which is refused in other words.
		if strings.Contains(answer, "has not signed") != refused || (status != http.StatusOK && status != http.StatusForbidden) {
			t.Errorf("with the checkpoint\n%s\nthe tenant got %d %.300s", checkpoint, status, answer)
		}
	}

	t.Log("the tenant's own namespace works, through the CLI too")
	login := []string{"OPSLOG_TOKEN=" + tenant, "OPSLOG_SERVER=" + g.url, "OPSLOG_SERVER_CA=" + g.caFile}
	bundle := filepath.Join(t.TempDir(), "mine.bundle")
	for _, args := range [][]string{{"why", myOp}, {"timeline", myOp}, {"audit", "-A"}, {"export", "-A", "--to", bundle}, {"audit", "--from", bundle}} {
		r := mine.Run(login, harness.Binary(t), args...)
		if r.Status != 0 || leaks("", r.Output()) || args[0] != "export" && !strings.Contains(r.Stdout, myOp) {
			t.Errorf("opslog %v: %+v", args, r)
		}
	}
	refused(t, mine.Run(login, harness.Binary(t), "why", "-n", theirs.Namespace), "may not list OpsRequests")
	for _, command := range []string{"why", "audit -A", "export --to -", "verify"} {
		refused(t, mine.Run(append(login[1:], "OPSLOG_TOKEN="+nobody), harness.Binary(t), strings.Fields(command)...), "in no namespace")
	}
	refused(t, mine.Run(login[1:], harness.Binary(t), "why"), "OPSLOG_TOKEN")
}

// emptyAndRecreate does the work of the namespace controller, which the sandbox lacks.
func emptyAndRecreate(e *harness.Env) {
	e.T.Helper()
	const kinds = "opsrequests,clusters,pods,pvc,services,secrets,configmaps,serviceaccounts,roles,rolebindings,events"
	for name := range strings.FieldsSeq(e.Kubectl("get", "opsrequests,clusters,pvc", "-o", "name")) {
		e.Kubectl("patch", name, "--type", "merge", "-p", `{"metadata":{"finalizers":null}}`)
	}
	e.Kubectl("delete", kinds, "--all", "--force", "--grace-period=0")
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: e.Namespace}}
	e.Must(e.Client.Delete(e.T.Context(), namespace.DeepCopy()))
	e.KubectlWith(fmt.Sprintf(`{"apiVersion":"v1","kind":"Namespace","metadata":{"name":%q}}`, e.Namespace),
		"replace", "--raw", "/api/v1/namespaces/"+e.Namespace+"/finalize", "-f", "-")
	// Kubernetes dates objects in whole seconds, and its controller takes several.
	emptied := time.Now().Unix()
	e.Eventually("the name to be free, a second later", func() error {
		if time.Now().Unix() == emptied {
			return errors.New("it is the same second")
		}
		return e.Client.Create(e.T.Context(), namespace.DeepCopy())
	})
}

func TestAReusedNamespaceShowsNothingOfItsFormerTenant(t *testing.T) {
	e, db := harness.Serial(t), harness.Etcd
	const formerOp, formerLabel, formerCluster = "payroll", "former-tenant", "ledger"
	e.Create(db, "      replicas: 3\n", "      replicas: 1\n      labels: {team: "+formerLabel+"}\n")
	e.Opslog("cluster", "restart", db.Cluster, "--name", formerOp, "--auto-approve")
	e.AwaitSucceed(formerOp, "1/1")
	e.AwaitEnd(e.Request(formerOp+"-2", formerCluster, "type: Stop"))
	cure := e.Fault(node.Fault{Kind: node.Unschedulable, Name: db.Pod(0)})
	e.Opslog("cluster", "restart", db.Cluster, "--name", formerOp+"-3", "--auto-approve")
	e.AwaitWait(formerOp+"-3", "Unschedulable", "")
	former := []string{formerOp, formerLabel, formerCluster, "Unschedulable", string(e.Op(formerOp).UID)}

	t.Log("the engine is down, so it records the end of the old objects after the new namespace began")
	e.StopEngine()
	emptyAndRecreate(e)
	cure()
	e.StartEngine()
	e.Create(db, "      replicas: 3\n", "      replicas: 1\n")
	ownOp := e.AwaitSucceed(e.Submit("restart", db), "1/1").Name
	head := e.Head()
	tenant, admin := tokenOf(e, "tenant", "rolebinding"), tokenOf(e, "admin", "clusterrolebinding")
	g := guard(e)

	var paths []string
	for _, route := range g.describedRoutes(tenant) {
		for _, query := range []string{"", "&cluster=" + db.Cluster + "&verbose=true", "&cluster=" + formerCluster, "&op=" + formerOp, "&op=" + ownOp} {
			if route[0] == "GET" && !strings.Contains(route[1], "{") {
				paths = append(paths, route[1]+"?namespace="+e.Namespace+query)
			}
		}
	}
	var story struct{ Entries []struct{ Seq uint64 } }
	_, answer := g.ask(admin, "GET", "/api/v1/timeline?verbose=true&cluster="+db.Cluster+"&namespace="+e.Namespace)
	_, body, _ := strings.Cut(answer, "\n")
	if e.Must(json.Unmarshal([]byte(body), &story)); len(story.Entries) == 0 || !strings.Contains(body, formerOp) {
		t.Fatalf("one who reads all has lost the history: %.1000s", answer)
	}
	for seq := story.Entries[0].Seq; seq <= head; seq++ {
		paths = append(paths, fmt.Sprint("/api/v1/records/", seq), fmt.Sprintf("/api/v1/moment?namespace=%s&cluster=%s&at=%d", e.Namespace, db.Cluster, seq))
	}
	for _, path := range paths {
		_, answer := g.ask(tenant, "GET", path)
		for _, word := range former {
			if at := strings.Index(answer, word); at >= 0 && !strings.Contains(path, word) {
				t.Errorf("the new tenant got from %s: %.400s", path, answer[max(0, at-200):])
				break
			}
		}
	}
	for _, path := range []string{"audit?", "timeline?cluster=" + db.Cluster, "why?op=" + ownOp, "moment?op=" + ownOp} {
		if status, answer := g.ask(tenant, "GET", "/api/v1/"+path); status != http.StatusOK || !strings.Contains(answer, ownOp) {
			t.Errorf("the new tenant's own op is missing from %s: %.1000s", path, answer)
		}
	}
}

func TestATenantReadsALongHistory(t *testing.T) {
	e, db := harness.Serial(t), harness.Etcd
	e.Create(db)
	var op string
	for range 6 {
		op = e.AwaitSucceed(e.Submit("restart", db), "3/3").Name
	}
	tenant := tokenOf(e, "tenant", "rolebinding")
	g := guard(e)
	for _, path := range []string{"audit?type=PodReplaced&type=Restart", "audit.csv", "timeline?op=" + op, "moment?op=" + op, "report?op=" + op} {
		if status, answer := g.ask(tenant, "GET", "/api/v1/"+path); status != http.StatusOK || !strings.Contains(answer, op) {
			t.Errorf("the last op is missing from %s: %.1000s", path, answer)
		}
	}
	if status, answer := g.ask(tenant, "GET", "/api/v1/export?namespace="+e.Namespace+"&op="+op); status != http.StatusOK {
		t.Errorf("its bundle: %.1000s", answer)
	}
}

func TestATenantLearnsNoWatchedNamespace(t *testing.T) {
	mine, theirs := harness.Serial(t), harness.Serial(t)
	mine.Create(harness.MySQL)
	tenant := tokenOf(mine, "tenant", "rolebinding")
	g := guard(mine, "--namespaces", mine.Namespace+","+theirs.Namespace)
	for path, want := range map[string]int{"/api/v1/audit": http.StatusOK, "/api/v1/export": http.StatusForbidden} {
		if status, answer := g.ask(tenant, "GET", path); status != want || strings.Contains(answer, theirs.Namespace) {
			t.Errorf("%s: %d %.1000s", path, status, answer)
		}
	}
}

func TestATokenIsForItsAudience(t *testing.T) {
	e := harness.Serial(t)
	plain := tokenOf(e, "sre", "rolebinding")
	ours := strings.TrimSpace(e.Kubectl("create", "token", "sre", "--audience", "opslog"))
	g := guard(e, "--token-audience", "opslog")
	for token, want := range map[string]int{plain: http.StatusUnauthorized, ours: http.StatusOK} {
		status, answer := g.ask(token, "GET", "/api/v1/viewer")
		equal(t, answer, status, want)
	}
}
