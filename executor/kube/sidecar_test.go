package kube

import (
	"crypto/tls"
	"encoding/json"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/convert"
	"github.com/opslog/opslog/events/podkey"
	"github.com/opslog/opslog/events/record"
)

// A call is an action on one pod, with what the API server says and who answers at the pod's address.
type call struct {
	pod  *corev1.Pod
	step record.Step
	// serverKey is the key of whoever answers. Without one it speaks plain HTTP.
	serverKey string
	// unblocked is the error with which it answers a call that must not block.
	unblocked string
}

func newCall() *call {
	return &call{
		serverKey: "the pod's",
		pod: &corev1.Pod{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, ObjectMeta: metav1.ObjectMeta{Name: "c-db-0", UID: "first"},
			Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "proxy"}, {
				Name: apis.AgentContainer, Command: []string{"serve", apis.AgentKeyFlag},
				Env: []corev1.EnvVar{{Name: apis.AgentVarsEnv, Value: "PEERS,PATH"}},
			}}},
			Status: corev1.PodStatus{Phase: corev1.PodRunning, PodIP: "127.0.0.1"},
		},
		step: record.Step{
			Verb: record.VerbAction, Target: record.Ref{Kind: record.KindPod, Namespace: "shop", Name: "c-db-0"}, UID: "first",
			Action: &record.Action{
				Name: "accountProvision", Subject: "c-db", Account: "app", TokenSecret: apis.AgentKeyName("c-db-0"),
				Vars: map[string]string{"PEERS": "a,b", "PATH": "/tmp", "NEWER": "x"},
			},
		},
	}
}

func (c *call) withoutKey() { c.pod.Spec.Containers[1].Command, c.serverKey = []string{"serve"}, "" }

// make returns the parameters that reached the server, or nil if no request did.
func (c *call) make(t *testing.T) (received map[string]string, failure *record.Failure) {
	secret := &corev1.Secret{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}, Data: map[string][]byte{
		apis.AgentPrivateKey: []byte("the pod's"), apis.AgentTokenKey: []byte("token"), "username": []byte("app"), "password": []byte("hunter2"),
	}}
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(map[string]any{"pods": c.pod, "secrets": secret}[path.Base(path.Dir(r.URL.Path))])
	}))
	defer api.Close()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request struct {
			Parameters  map[string]string
			NonBlocking bool
		}
		if err := json.NewDecoder(r.Body).Decode(&request); err != nil || r.Header.Get("Authorization") != "Bearer token" {
			t.Errorf("got the headers %v, and %v", r.Header, err)
		}
		if request.NonBlocking {
			_ = json.NewEncoder(w).Encode(map[string]string{"error": c.unblocked})
			return
		}
		received = request.Parameters
		_, _ = io.WriteString(w, "{}")
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	if c.serverKey != "" {
		key := func() (podkey.Key, error) { return podkey.New([]byte(c.serverKey)) }
		server.Listener = tls.NewListener(server.Listener, podkey.ServerTLS(key))
	}
	server.Start()
	c.step.Action.Address = server.Listener.Addr().String()
	actor, err := New(&rest.Config{Host: api.URL}, convert.New([]byte("key")))
	if err != nil {
		t.Fatal(err)
	}
	_, failure = actor.Do(t.Context(), c.step)
	server.Close()
	return received, failure
}

func TestACallReachesOnlyItsPod(t *testing.T) {
	for name, change := range map[string]func(*call){
		"another pod has the address":         func(c *call) { c.serverKey = "another's" },
		"a plain server has the address":      func(c *call) { c.serverKey = "" },
		"the pod has no key, and is replaced": func(c *call) { c.withoutKey(); c.pod.UID = "second" },
		"the pod has no key, and has moved":   func(c *call) { c.withoutKey(); c.pod.Status.PodIP = "127.0.0.2" },
		"the pod has no key, and has ended":   func(c *call) { c.withoutKey(); c.pod.Status.Phase = corev1.PodFailed },
	} {
		c := newCall()
		change(c)
		// Any class but this would fail the op, though the pod may yet answer.
		if received, failure := c.make(t); received != nil || failure == nil || failure.Class != record.FailureUnreachable {
			t.Errorf("%s: the server got %v, and the failure is %+v", name, received, failure)
		}
	}
}

func TestACallBringsWhatItsPodTakes(t *testing.T) {
	expect := func(c *call, vars string) {
		t.Helper()
		received, failure := c.make(t)
		got := strings.Join(slices.Sorted(maps.Keys(received)), " ")
		want := "KB_ACCOUNT_NAME KB_ACCOUNT_PASSWORD KB_ACCOUNT_STATEMENT " + vars
		if failure != nil || received["KB_ACCOUNT_PASSWORD"] != "hunter2" || got != want {
			t.Errorf("the server got %v, and the failure is %+v; want the account and %s", received, failure, vars)
		}
	}
	c := newCall()
	expect(c, "PEERS")
	c.withoutKey()
	expect(c, "NEWER PEERS")
}

func TestALongActionBlocksOnlyAnOldSidecar(t *testing.T) {
	c := newCall()
	c.step.Action.NonBlocking, c.unblocked = true, "inProgress"
	if _, failure := c.make(t); failure == nil || failure.Class != record.FailureInProgress {
		t.Errorf("the failure is %+v", failure)
	}
	c.unblocked = "notImplemented"
	if received, failure := c.make(t); received == nil || failure != nil {
		t.Errorf("a blocking call brought %v, and the failure is %+v", received, failure)
	}
}
