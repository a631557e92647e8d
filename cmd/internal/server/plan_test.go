package server

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"

	"github.com/opslog/opslog/cmd/internal/server/auth"
	"github.com/opslog/opslog/events/dump"
	"github.com/opslog/opslog/executor/replay"
)

// asTenant puts a login before handler, at which any token may read only the namespace.
func asTenant(t *testing.T, namespace string, handler http.Handler) http.Handler {
	kube := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			writeJSON(w, http.StatusOK, map[string]any{"metadata": map[string]any{"name": namespace}})
			return
		}
		var review authorizationv1.SubjectAccessReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			t.Error(err)
		}
		asked := review.Spec.ResourceAttributes
		writeJSON(w, http.StatusCreated, map[string]any{"status": map[string]any{"authenticated": true, "allowed": asked != nil && asked.Verb == "list" && asked.Namespace == namespace}})
	}))
	t.Cleanup(kube.Close)
	file := filepath.Join(t.TempDir(), "pem")
	certificate, key, err := cert.GenerateSelfSignedCertKey("localhost", nil, nil)
	if err := errors.Join(err, os.WriteFile(file, append(certificate, key...), 0o600)); err != nil {
		t.Fatal(err)
	}
	listener, err := auth.Listen("127.0.0.1:0", auth.Options{CertFile: file, KeyFile: file, RequireLogin: true},
		&rest.Config{Host: kube.URL, ContentConfig: rest.ContentConfig{ContentType: "application/json"}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener.Server(handler).Handler
}

func TestATenantPlansOnlyInTheirNamespace(t *testing.T) {
	restore := func(metadata, from string) string {
		return fmt.Sprintf(`{"kind": "OpsRequest", "metadata": {%s}, "spec": {"clusterName": "copy", "type": "Restore", "restore": {"backupName": "nightly", "backupNamespace": %q}}}`, metadata, from)
	}
	file, err := dump.Read([]byte(twoNamespaces + restore(`"namespace": "a", "name": "fetch"`, "b")))
	if err != nil {
		t.Fatal(err)
	}
	views, err := replay.Play(t.Context(), file)
	if err != nil {
		t.Fatal(err)
	}
	admin := NewHandler(Options{Views: views})
	tenant := asTenant(t, "a", admin)
	// A restore that gets past the guard has no plan here, since the views come from a file.
	const passed, elsewhere, foreign = "400 so it has no plan", "403 a restore from another namespace", "403 may not list"
	for _, c := range []struct {
		request, body, admin, tenant string
	}{
		{"POST plan?namespace=a", restore("", ""), passed, passed},
		{"POST plan?namespace=a", restore("", "a"), passed, passed},
		{"POST plan?namespace=a", restore("", "b"), passed, elsewhere},
		{"POST plan?namespace=a", restore(`"creationTimestamp": "noon"`, "b"), passed, elsewhere},
		{"POST plan?namespace=b", restore("", ""), passed, foreign},
		{"POST plan?", restore(`"namespace": "b"`, ""), passed, "400 the op is in namespace"},
		{"POST plan?namespace=a", "{", "400 not the JSON", "400 not the JSON"},
		{"GET plan?namespace=a&op=fetch", "", passed, elsewhere},
		{"GET plan?namespace=a&op=halt", "", "200 halt", "200 halt"},
		{"GET plan?namespace=b&op=halt", "", "200 halt", foreign},
		{"GET undo?namespace=a&op=halt", "", "200 halt", "200 halt"},
		{"GET undo?namespace=b&op=halt", "", "200 halt", foreign},
		{"GET undo?op=halt", "", "400 several namespaces", `200 "namespace":"a"`},
	} {
		method, path, _ := strings.Cut(c.request, " ")
		ask := func(who string, handler http.Handler, want string) {
			status, text, _ := strings.Cut(want, " ")
			request, got := httptest.NewRequest(method, "http://localhost/api/v1/"+path, strings.NewReader(c.body)), httptest.NewRecorder()
			request.Header.Set("Authorization", "Bearer token")
			if handler.ServeHTTP(got, request); fmt.Sprint(got.Code) != status || !strings.Contains(got.Body.String(), text) {
				t.Errorf("%s, %s %s: %d, want %s: %s", who, c.request, c.body, got.Code, want, got.Body)
			}
		}
		ask("admin", admin, c.admin)
		ask("tenant", tenant, c.tenant)
	}
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // It fails only once the client has left.
}
