package chart

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
)

// TestLogins needs no proxy, and so no network of its own: it hands the engine a secret directly.
func TestLogins(t *testing.T) {
	sandbox.Helm(t)
	r := newRelease(harness.Private(t, sandbox.Options{CRDs: true, NoNode: true}))
	r.install("login.groups={tenants}")
	engine := r.start()
	for _, step := range []struct {
		name string
		run  func(release)
	}{
		{"the order of the grant", theOrderOfTheGrant}, {"the grant", theGrant}, {"false logins", falseLogins},
		{"other Events", otherEvents}, {"a true login", func(r release) { trueLogin(r, engine) }}, {"kubectl keeps that order", appliedByKubectl},
	} {
		t.Run(step.name, func(t *testing.T) {
			inner := r
			inner.Env = r.With(t)
			step.run(inner)
		})
	}
}

// login returns the name and the manifest of ann's login with a secret.
func (r release) login(secret string) (name, manifest string) {
	hash := fmt.Sprintf("%x", sha256.Sum256([]byte(r.Namespace+"/opslog\n"+secret)))
	name = "opslog-login-" + hash[:4]
	return name, fmt.Sprintf(`{apiVersion: events.k8s.io/v1, kind: Event, metadata: {name: %s, annotations: {opslog.io/hash: "%s",
		opslog.io/user: ann, opslog.io/uid: "7", opslog.io/groups: "tenants\nsystem:authenticated", opslog.io/extra: "scopes\tread"}},
		eventTime: "2026-01-01T00:00:00.000000Z", type: Normal, reason: Login, action: Login,
		reportingController: opslog.io/login, reportingInstance: cli, regarding: {kind: Service, namespace: %s}}`, name, hash, r.Namespace)
}

func (r release) asAnn() string {
	return "--kubeconfig=" + r.kubeconfigOf(&api.AuthInfo{
		ClientCertificateData: r.Config.CertData, ClientKeyData: r.Config.KeyData,
		Impersonate: "ann", ImpersonateUID: "7", ImpersonateGroups: []string{"tenants"},
		ImpersonateUserExtra: map[string][]string{"scopes": {"read"}},
	})
}

func (r release) tryKubectl(args ...string) harness.Result {
	return r.Run(nil, r.Sandbox.Kubectl, append(args, "-n", r.Namespace)...)
}

func (r release) tryCreate(manifest string, flags ...string) harness.Result {
	path := filepath.Join(r.T.TempDir(), "event.yaml")
	r.Must(os.WriteFile(path, []byte("---\n"+manifest), 0o600))
	return r.tryKubectl(append([]string{"create", "--validate=false", "-f", path}, flags...)...)
}

func theOrderOfTheGrant(r release) {
	policy := "/opslog." + r.Namespace + "-login"
	var versions []int
	objects := []string{"validatingadmissionpolicy" + policy, "validatingadmissionpolicybinding" + policy, "rolebinding/opslog-login"}
	for _, object := range objects {
		version, err := strconv.Atoi(r.Kubectl("get", object, "-o", "jsonpath={.metadata.resourceVersion}"))
		r.Must(err)
		versions = append(versions, version)
	}
	if !slices.IsSorted(versions) {
		r.T.Errorf("the policy, its binding and the grant were not created in that order: %v", versions)
	}
}

func appliedByKubectl(r release) {
	r = newRelease(r.Env)
	manifests, err := r.helm("template", "opslog", chartFolder(r.T), "--kube-version", "1.34.0", "-s", "templates/login.yaml").Output()
	r.Must(err)
	r.KubectlWith(string(manifests), "apply", "-f", "-")
	theOrderOfTheGrant(r)
}

func theGrant(r release) {
	proxy := func(port string, user ...string) harness.Result {
		return r.tryKubectl(append(user, "get", "--raw", "/api/v1/namespaces/"+r.Namespace+"/services/"+port+"/proxy/")...)
	}
	// Whoever is let through finds no pod behind the Service.
	const allowed = "NotFound"
	r.refuses(proxy("https:opslog:https", r.asAnn()), allowed)
	r.refuses(proxy("https:opslog:https", "--as=system:serviceaccount:"+r.Namespace+":opslog"), allowed)
	r.refuses(proxy("https:opslog:https", "--as=stranger"), "Forbidden")
	for _, port := range []string{"https:opslog:webhook", "https:opslog:9443", "opslog"} {
		r.refuses(proxy(port, r.asAnn()), "Forbidden")
	}
	r.refuses(r.tryKubectl("get", "events", r.asAnn()), "Forbidden")
}

func falseLogins(r release) {
	name, login := r.login("false")
	ann := r.asAnn()
	r.Eventually("the policy to be in force", func() error {
		if got := r.tryCreate(login, "--dry-run=server"); got.Status == 0 {
			return fmt.Errorf("an administrator can log in as ann: %+v", got)
		}
		return nil
	})
	padding := `managedFields: [{manager: kubectl-create, operation: Update, apiVersion: events.k8s.io/v1, fieldsType: FieldsV1,
		fieldsV1: {"f:metadata": {"f:annotations": {"f:` + strings.Repeat("x", 900) + `": {}, "f:` + strings.Repeat("y", 900) + `": {}}}}}], `
	for _, c := range [][3]string{
		{"user: ann", "user: admin", "exactly the user"},
		{`uid: "7"`, `uid: "8"`, "exactly the user"},
		{`tenants\n`, `tenants\nsystem:masters\n`, "exactly the user"},
		{`tenants\n`, `tenants\ntenants\n`, "exactly the user"},
		{`tenants\n`, ``, "exactly the user"},
		{`scopes\tread`, ``, "exactly the user"},
		{`scopes\tread`, `scopes\tread\n\n`, "exactly the user"},
		{`scopes\tread`, `scopes\tread\nscopes\tall`, "exactly the user"},
		{`scopes\tread`, `scopes\tread\tall`, "exactly the user"},
		{"type: Normal", "type: Warning", "nothing but its user"},
		{"type: Normal", "type: Normal, note: hello", "nothing but its user"},
		{"kind: Service", "kind: Pod", "nothing but its user"},
		{`hash: "`, `hash: "0`, "nothing but its user"},
		{"annotations: {", "annotations: {more: text, ", "nothing but its user"},
		{"annotations:", "finalizers: [a.example/b], annotations:", "nothing but its user"},
		{"annotations:", padding + "annotations:", "nothing but its user"},
		{"name: opslog-login-", "name: opslog-login-0", "no other Event"},
		{"name: opslog-login-", "name: other-", "no other Event"},
	} {
		r.refuses(r.tryCreate(strings.Replace(login, c[0], c[1], 1), ann, "--dry-run=server"), c[2])
	}
	r.refuses(r.tryCreate(r.coreEvent(name)), "through events.k8s.io")

	r.answers(r.tryCreate(login, ann), "created")
	for _, resource := range []string{"events", "events.events.k8s.io"} {
		for _, change := range []string{"opslog.io/user=admin", "opslog.io/hash=" + strings.Repeat("0", 64)} {
			r.refuses(r.tryKubectl("annotate", resource, name, "--overwrite", change), "never changed")
		}
	}
	r.answers(r.tryKubectl("annotate", "events", name, "kubeblocks.io/event-handled=0"), "annotated")
}

func (r release) coreEvent(name string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Event, metadata: {name: %s}, involvedObject: {namespace: %s}}`, name, r.Namespace)
}

// otherEvents checks that those who wrote Events here before still can, also about a pod with a name like a login's.
func otherEvents(r release) {
	const about = "opslog-login-0.17a1b2c3"
	name, login := r.login("other")
	r.answers(r.tryCreate(r.coreEvent(about)), "created")
	r.answers(r.tryCreate(strings.Replace(login, name, about+"4", 1), "--as=system:kube-scheduler"), "created")
}

// loginHeader is a transport that sends a secret.
type loginHeader struct {
	http.RoundTripper
	secret string
}

func (l loginHeader) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Opslog-Login", l.secret)
	return l.RoundTripper.RoundTrip(r)
}

func trueLogin(r release, engine *process) {
	viewer := func(secret string) (string, error) {
		client := &http.Client{Transport: loginHeader{engine.transport(), secret}}
		return fetch(r.T.Context(), client, "https://"+engine.address("listening")+"/api/v1/viewer", "")
	}
	tries, ann, answer := 0, r.asAnn(), ""
	r.Eventually("the engine to trust the new policy", func() (err error) {
		tries++
		_, login := r.login(strconv.Itoa(tries))
		if got := r.tryCreate(login, ann); got.Status != 0 {
			return fmt.Errorf("the login was not created: %+v", got)
		}
		answer, err = viewer(strconv.Itoa(tries))
		return err
	})
	if !strings.Contains(answer, `"user":"ann"`) {
		r.T.Errorf("the engine sees %s", answer)
	}
	if answer, err := viewer("unknown"); err == nil || !strings.Contains(err.Error(), "no such login") {
		r.T.Errorf("with an unknown secret: %v %s", err, answer)
	}
}
