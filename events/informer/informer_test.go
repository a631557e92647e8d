package informer_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/opslog/opslog/events/convert"
	"github.com/opslog/opslog/events/informer"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/test/sandbox"
)

// sink keeps what it is given, in order.
type sink struct {
	known   []*record.Object
	failing atomic.Bool
	mu      sync.Mutex
	seen    []*record.Object
}

func (s *sink) Observe(_ context.Context, o *record.Object) error {
	if s.failing.Load() {
		return errors.New("the sink is full")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.seen = append(s.seen, o)
	return nil
}

func (s *sink) Known(kind record.Kind) ([]*record.Object, error) {
	return slices.DeleteFunc(slices.Clone(s.known), func(o *record.Object) bool { return o.Kind != kind }), nil
}

// history returns, for each name, "+" for a live object, "-" for a deletion
// with a version and "?" for one without. Repeats are left out.
func (s *sink) history() map[string]string {
	s.mu.Lock()
	defer s.mu.Unlock()
	history := map[string]string{}
	for _, o := range s.seen {
		mark := "+"
		if o.Gone && o.ResourceVersion == "" {
			mark = "?"
		} else if o.Gone {
			mark = "-"
		}
		if !strings.HasSuffix(history[o.Name], mark) {
			history[o.Name] += mark
		}
	}
	return history
}

// world is one namespace of a sandbox.
type world struct {
	*testing.T
	box       *sandbox.Sandbox
	namespace string
}

func (w world) check(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w world) apply(format string, args ...any) client.Object {
	w.Helper()
	objs, err := w.box.Apply(w.Context(), w.namespace, fmt.Appendf(nil, format, args...))
	w.check(err)
	return objs[0]
}

func (w world) remove(obj client.Object) { w.check(w.box.Client.Delete(w.Context(), obj)) }

func (w world) cluster(name string) client.Object {
	return w.apply(`{"apiVersion":"apps.kubeblocks.io/v1","kind":"Cluster","metadata":{"name":%q},"spec":{"terminationPolicy":"Delete",
		"componentSpecs":[{"name":"db","componentDef":"db","replicas":1,"env":[{"name":"PASSWORD","value":"hunter2"}]}]}}`, name)
}

func (w world) pod(name, manager string) client.Object {
	return w.apply(`{"apiVersion":"v1","kind":"Pod","metadata":{"name":%q,"labels":{"app.kubernetes.io/managed-by":%q,"app.kubernetes.io/instance":"orders"}},
		"spec":{"containers":[{"name":"db","image":"db"}]}}`, name, manager)
}

func (w world) event(name, eventType, reason, kind, about, source string) client.Object {
	event := &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: w.namespace, Name: name}, Type: eventType, Reason: reason, Message: `{"code":-1,"message":"hunter2"}`,
		InvolvedObject: corev1.ObjectReference{Kind: kind, Namespace: w.namespace, Name: about}, Source: corev1.EventSource{Component: source},
	}
	if kind == "Job" {
		event.InvolvedObject.APIVersion = "batch/v1"
	}
	w.check(w.box.Client.Create(w.Context(), event))
	return event
}

func (w world) options(s *sink, kinds ...record.Kind) informer.Options {
	return informer.Options{Config: w.box.Config, Kinds: kinds, Namespaces: []string{w.namespace}, Converter: convert.New(nil), Sink: s}
}

func (w world) start(opts informer.Options) *informer.Informers {
	w.Helper()
	inf, err := informer.Start(w.Context(), opts)
	w.check(err)
	w.Cleanup(inf.Stop)
	return inf
}

func (w world) refused(opts informer.Options, want string) {
	w.Helper()
	if _, err := informer.Start(w.Context(), opts); err == nil || !strings.Contains(err.Error(), want) {
		w.Errorf("got %v, want %q", err, want)
	}
}

func differs(s *sink, want string) error {
	if got := fmt.Sprint(s.history()); got != "map["+want+"]" {
		return fmt.Errorf("the sink has %s, want %s", got, want)
	}
	return nil
}

func (w world) await(s *sink, want string) {
	w.Helper()
	sandbox.Eventually(w, "the sink catches up", func() error { return differs(s, want) })
}

func TestInformers(t *testing.T) {
	box := sandbox.StartT(t, sandbox.Options{CRDs: true, NoNode: true})
	for name, test := range map[string]func(world){
		"watch": testWatch, "restart": testRestart, "relist": testRelist, "events": testEvents, "refusals": testRefusals, "sink": testFailingSink,
		"workers": testWorkers,
	} {
		t.Run(name, func(t *testing.T) {
			w := world{t, box, name}
			w.check(box.Client.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}))
			test(w)
		})
	}
}

func testWatch(w world) {
	cluster, pod := w.cluster("orders"), w.pod("orders-0", "kubeblocks")
	w.pod("stranger", "helm")
	w.apply(`{"apiVersion":"storage.k8s.io/v1","kind":"StorageClass","metadata":{"name":"fast"},"provisioner":"none"}`)
	s := &sink{}
	opts := w.options(s, record.KindCluster, record.KindOpsRequest, record.KindComponentDefinition, record.KindServiceDescriptor,
		record.KindPod, record.KindClaim, record.KindService, record.KindQuota, record.KindStorageClass, record.KindEvent)
	w.start(opts)
	w.check(differs(s, "fast:+ orders:+ orders-0:+"))

	body := fmt.Appendf(nil, "%q", opts.Converter.Digest("hunter2"))
	_, err := opts.Converter.Fill(record.Step{Target: record.Ref{Namespace: w.namespace}}, body)
	w.check(err)
	w.pod("orders-1", "kubeblocks")
	w.remove(pod)
	w.remove(cluster)
	w.await(s, "fast:+ orders:+- orders-0:+- orders-1:+")
	sandbox.Eventually(w, "the password is forgotten", func() error {
		if _, err := opts.Converter.Fill(record.Step{Target: record.Ref{Namespace: w.namespace}}, body); err == nil {
			return errors.New("it is still known")
		}
		return nil
	})

	everywhere := &sink{}
	opts = w.options(everywhere, record.KindPod)
	opts.Namespaces = nil
	w.start(opts)
	if everywhere.history()["orders-1"] != "+" {
		w.Errorf("watching all namespaces gave %v", everywhere.history())
	}
}

func testRestart(w world) {
	w.pod("kept", "kubeblocks")
	w.pod("relabelled", "kubeblocks")
	doomed := []client.Object{w.pod("deleted", "kubeblocks"), w.pod("recreated", "kubeblocks"), w.cluster("orders")}
	before := &sink{}
	w.start(w.options(before, record.KindPod, record.KindCluster)).Stop()
	for _, obj := range doomed {
		w.remove(obj)
	}
	w.pod("recreated", "kubeblocks")
	w.pod("relabelled", "helm")

	unwatched := &record.Object{Ref: record.Ref{Kind: record.KindPod, Namespace: "unwatched", Name: "elsewhere"}}
	after := &sink{known: append(before.seen, unwatched)}
	w.start(w.options(after, record.KindPod, record.KindCluster)).Stop()
	w.check(differs(after, "deleted:? kept:+ orders:? recreated:?+ relabelled:+"))
	for _, o := range after.seen {
		if o.Gone && (o.Cluster != "orders" || !slices.ContainsFunc(doomed, func(obj client.Object) bool { return string(obj.GetUID()) == o.UID })) {
			w.Errorf("deleted: %+v", o)
		}
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// testRelist cuts the watch, so that the changes are found only by the next list.
func testRelist(w world) {
	doomed := []client.Object{w.pod("lost", "kubeblocks"), w.pod("replaced", "kubeblocks")}
	online, cut := context.WithCancel(w.Context())
	defer cut()
	var mended atomic.Bool
	s := &sink{}
	opts := w.options(s, record.KindPod)
	opts.Config = rest.CopyConfig(opts.Config)
	opts.Config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			if mended.Load() {
				return next.RoundTrip(r)
			}
			if online.Err() != nil {
				return nil, errors.New("the link is cut")
			}
			return next.RoundTrip(r.WithContext(online))
		})
	})
	inf := w.start(opts)
	cut()
	w.awaitTrouble(inf, "the link is cut")
	for _, obj := range doomed {
		w.remove(obj)
	}
	w.pod("replaced", "kubeblocks")
	mended.Store(true)
	w.await(s, "lost:+? replaced:+?+")
	sandbox.Eventually(w, "it is healthy", inf.Healthy)
}

func (w world) awaitTrouble(inf *informer.Informers, want string) {
	sandbox.Eventually(w, "it is unhealthy", func() error {
		if err := inf.Healthy(); err == nil || !strings.Contains(err.Error(), want) {
			return fmt.Errorf("it reports: %w", err)
		}
		return nil
	})
}

func testEvents(w world) {
	w.event("early", "Normal", "roleProbe", "Pod", "orders-0", "kbagent")
	w.event("own", "Warning", "Waiting", "OpsRequest", "nightly", "opslog")
	w.event("namesake", "Warning", "BackOff", "Pod", "orders-api-0", "kubelet")
	w.pod("orders-api-0", "helm")
	w.pod("orders-0", "kubeblocks")
	s := &sink{}
	inf := w.start(w.options(s, record.KindCluster, record.KindOpsRequest, record.KindPod, record.KindClaim, record.KindEvent))
	w.check(differs(s, "orders-0:+"))
	w.cluster("orders")
	w.await(s, "early:+ orders:+ orders-0:+")

	// Each of these comes before its object.
	w.event("normal", "Normal", "Pulled", "Pod", "orders-1", "kubelet")
	w.event("role", "Normal", "roleProbe", "Pod", "orders-1", "kbagent")
	w.event("op", "Warning", "Failed", "OpsRequest", "nightly", "kubeblocks")
	w.event("bound", "Normal", "ProvisioningSucceeded", "PersistentVolumeClaim", "disk", "csi")
	w.event("pending", "Normal", "ExternalProvisioning", "PersistentVolumeClaim", "disk", "persistentvolume-controller")
	w.event("other", "Normal", "ExternalProvisioning", "PersistentVolumeClaim", "orders-uploads", "persistentvolume-controller")
	w.pod("orders-1", "kubeblocks")
	w.apply(`{"apiVersion":"operations.kubeblocks.io/v1alpha1","kind":"OpsRequest","metadata":{"name":"nightly"},
		"spec":{"clusterName":"orders","type":"Stop"}}`)
	w.apply(`{"apiVersion":"v1","kind":"PersistentVolumeClaim","metadata":{"name":"disk",
		"labels":{"app.kubernetes.io/managed-by":"kubeblocks","app.kubernetes.io/instance":"orders"}},
		"spec":{"accessModes":["ReadWriteOnce"],"resources":{"requests":{"storage":"1Gi"}}}}`)
	w.await(s, "disk:+ early:+ nightly:+ op:+ orders:+ orders-0:+ orders-1:+ pending:+ role:+")
	w.remove(w.event("claim", "Warning", "ProvisioningFailed", "PersistentVolumeClaim", "disk", "csi"))
	w.await(s, "claim:+ disk:+ early:+ nightly:+ op:+ orders:+ orders-0:+ orders-1:+ pending:+ role:+")
	inf.Stop()
	if all, err := json.Marshal(s.seen); err != nil || strings.Contains(string(all), "hunter2") {
		w.Errorf("the password was passed on: %s, %v", all, err)
	}
	for _, o := range s.seen {
		if o.Event != nil && o.Event.Normal != (o.Name == "pending") {
			w.Errorf("the Event %s has Normal: %t", o.Name, o.Event.Normal)
		}
	}
}

// testWorkers has a Job and pods with the labels that KubeBlocks gives them, beside those of strangers.
func testWorkers(w world) {
	const spec = `{"restartPolicy":"Never","containers":[{"name":"c","image":"i","env":[{"name":%q,"value":"purge"}]}]}`
	pod := func(name, labels, variable string) client.Object {
		return w.apply(`{"apiVersion":"v1","kind":"Pod","metadata":{"name":%q,"labels":{%s}},"spec":`+spec+`}`, name, labels, variable)
	}
	job := func(name, labels string) {
		w.apply(`{"apiVersion":"batch/v1","kind":"Job","metadata":{"name":%q,"labels":{%s}},"spec":{"template":{"spec":`+spec+`}}}`,
			name, labels, "A")
	}
	const (
		protection = `"app.kubernetes.io/managed-by":"kubeblocks-dataprotection",`
		backup     = `"app.kubernetes.io/instance":"orders","dataprotection.kubeblocks.io/backup-name":"monday"`
		op         = `"operations.kubeblocks.io/ops-name":"purge"`
	)
	w.pod("member", "kubeblocks")
	doomed := pod("backup", protection+backup+`,"job-name":"j"`, "A")
	pod("continuous", protection+backup, "A")
	pod("custom", `"job-name":"j"`, "KB_OPS_NAME")
	pod("rebuild", op, "A")
	pod("stranger", `"job-name":"report","app.kubernetes.io/instance":"orders"`, "A")
	job("of-chart", `"app.kubernetes.io/managed-by":"Helm",`+backup)
	job("of-op", `"app.kubernetes.io/managed-by":"kubeblocks",`+op)
	job("report", `"app.kubernetes.io/instance":"orders"`)
	w.event("refused", "Warning", "FailedCreate", "Job", "of-op", "job-controller")
	w.event("foreign", "Warning", "FailedCreate", "Job", "report", "job-controller")
	const others = "continuous:+ custom:+ member:+ of-chart:+ of-op:+ rebuild:+ refused:+"

	before, kinds := &sink{}, []record.Kind{record.KindCluster, record.KindPod, record.KindJob, record.KindEvent}
	w.start(w.options(before, kinds...)).Stop()
	w.check(differs(before, "backup:+ "+others))
	for _, o := range before.seen {
		if member := o.Name == "member"; (o.Cluster != "") != member {
			w.Errorf("%s is of the Cluster %q", o, o.Cluster)
		}
	}

	// No watch takes the pods of another for deleted, or reads them one by one.
	w.remove(doomed)
	after := &sink{known: before.seen}
	opts := w.options(after, kinds...)
	opts.Config = rest.CopyConfig(opts.Config)
	opts.Config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			if _, name, _ := strings.Cut(r.URL.Path, "/pods/"); name != "" && name != "backup" {
				w.Errorf("it read the pod %s", name)
			}
			return next.RoundTrip(r)
		})
	})
	w.start(opts).Stop()
	w.check(differs(after, "backup:? "+others))

	members := &sink{}
	w.start(w.options(members, record.KindPod)).Stop()
	w.check(differs(members, "member:+"))
}

func testRefusals(w world) {
	w.refused(w.options(&sink{}, record.KindInstanceSet), "InstanceSet is not installed")
	w.refused(w.options(&sink{}, "Ingress"), "not a recorded kind")

	user, err := w.box.AddUser("tenant")
	w.check(err)
	w.apply(`{"apiVersion":"rbac.authorization.k8s.io/v1","kind":"Role","metadata":{"name":"r"},"rules":[
		{"apiGroups":[""],"resources":["pods"],"verbs":["get","list","watch"]},{"apiGroups":[""],"resources":["services"],"verbs":["list"]}]}`)
	w.apply(`{"apiVersion":"rbac.authorization.k8s.io/v1","kind":"RoleBinding","metadata":{"name":"r"},
		"roleRef":{"apiGroup":"rbac.authorization.k8s.io","kind":"Role","name":"r"},"subjects":[{"kind":"User","name":"tenant"}]}`)
	opts := w.options(&sink{}, record.KindPod)
	opts.Config = user.Config
	sandbox.Eventually(w, "a Role is enough for one namespace", func() error {
		inf, err := informer.Start(w.Context(), opts)
		if err == nil {
			inf.Stop()
		}
		return err
	})
	opts.Kinds = []record.Kind{record.KindService}
	w.refused(opts, `cannot watch resource "services"`)
	opts.Kinds, opts.Namespaces = []record.Kind{record.KindPod}, nil
	w.refused(opts, `cannot list resource "pods"`)
}

func testFailingSink(w world) {
	w.pod("z-older", "kubeblocks")
	w.pod("a-newer", "kubeblocks")
	s := &sink{}
	s.failing.Store(true)
	w.refused(w.options(s, record.KindPod), "record Pod/z-older: the sink is full")

	s.failing.Store(false)
	inf := w.start(w.options(s, record.KindPod))
	s.failing.Store(true)
	w.pod("retried", "kubeblocks")
	w.awaitTrouble(inf, "the sink is full")
	s.failing.Store(false)
	w.await(s, "a-newer:+ retried:+ z-older:+")
}
