package chart

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
	"github.com/opslog/opslog/test/sandbox/node"
)

var db = harness.Etcd

// TestInstallAndUninstall takes one Kubernetes cluster through each mode, and uninstalls in the middle of an op.
func TestInstallAndUninstall(t *testing.T) {
	sandbox.Helm(t)
	// With this the API server dials a Service's endpoints, of which there are none, and never its made-up address.
	e := harness.Private(t, sandbox.Options{Audit: true, APIServerFlags: map[string]string{"enable-aggregator-routing": "true"}})
	for _, step := range []struct {
		name string
		run  func(release, *harness.Env)
	}{{"standalone", standalone}, {"operate", operate}, {"observe", observe}, {"hub", hub}} {
		if !t.Run(step.name, func(t *testing.T) { step.run(newRelease(e.With(t)), e.With(t)) }) {
			return
		}
	}
}

// transport trusts the certificate that the chart made.
func (p *process) transport() http.RoundTripper {
	secret, authorities := &corev1.Secret{}, x509.NewCertPool()
	p.Must(p.Get("opslog-tls", secret))
	authorities.AppendCertsFromPEM(secret.Data["tls.crt"])
	config := &tls.Config{RootCAs: authorities, ServerName: "opslog." + p.Namespace + ".svc"}
	return &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}
}

func (p *process) askAPI(path, token string) (string, error) {
	return fetch(p.T.Context(), &http.Client{Transport: p.transport()}, "https://"+p.address("listening")+path, token)
}

func standalone(r release, e *harness.Env) {
	values := []string{"mode=standalone", "installCRDs=true", "webhook.enabled=true", "webhook.anyClient=true"}
	r.install(values...)
	engine := r.start()
	e.Must(e.InstallDefinitions(e.T.Context()))
	e.Create(db)
	e.Kubectl("patch", "validatingwebhookconfiguration", "opslog."+r.Namespace, "-p", fmt.Sprintf(
		`{"webhooks":[{"name":"resources.deletions.opslog.io","clientConfig":{"service":null,"url":"https://%s/deletions"}}]}`,
		engine.address("webhook listening")))
	e.Kubectl("patch", "mutatingwebhookconfiguration", "opslog."+r.Namespace, "-p",
		fmt.Sprintf(`{"webhooks":[{"name":"stamp.opslog.io","clientConfig":{"service":null,"url":"https://%s/stamp"}}]}`, engine.address("webhook listening")))
	e.Eventually("the webhook to stamp", func() error {
		probe := "{apiVersion: operations.kubeblocks.io/v1alpha1, kind: OpsRequest, metadata: {name: probe}, spec: {clusterName: meta, type: Stop}}"
		if out := e.KubectlWith(probe, "create", "--dry-run=server", "-o", "yaml", "-f", "-"); !strings.Contains(out, "opslog.io/submitted-by") {
			return errors.New(out)
		}
		return nil
	})

	e.AwaitEnd(e.Request("typo", "none", "type: Stop"))
	e.Kubectl("delete", "ops", "typo")

	leader, mark := e.Leader(db), e.Node.Mark()
	cure := e.Fault(node.Fault{Kind: node.Unschedulable, Name: leader, ExceptUID: e.PodUIDs(db)[leader]})
	op := e.Submit("vscale", db, "--cpu", "200m", "--memory", "1Gi")
	engine.awaitMetric(`opslog_ops_waiting{reason="Unschedulable",site="default"} 1`)
	engine.awaitMetric(`opslog_oldest_wait_seconds{reason="Unschedulable",site="default"}`)
	if answer, err := engine.askAPI("/api/v1/why", r.token("opslog")); err != nil || !strings.Contains(answer, op) {
		e.T.Errorf("with a token: %v %s", err, answer)
	}
	if _, err := engine.askAPI("/api/v1/why", ""); err == nil || !strings.Contains(err.Error(), "401") {
		e.T.Errorf("without a token: %v", err)
	}
	if answer, err := engine.get("/api/v1/why"); err == nil {
		e.T.Errorf("the port of the metrics serves the API: %s", answer)
	}

	pods, claims := e.PodUIDs(db), e.ClaimUIDs(db)
	r.uninstall(engine, true)
	if held := slices.Concat(e.Op(op).Finalizers, e.Cluster(db).Finalizers); len(held) > 0 {
		e.T.Errorf("finalizers are left: %v", held)
	}
	if fmt.Sprint(pods, claims) != fmt.Sprint(e.PodUIDs(db), e.ClaimUIDs(db)) {
		e.T.Errorf("the uninstall changed pods or claims:\n%s", e.Journal(mark))
	}

	r.install(values...)
	engine = r.start()
	cure()
	e.AwaitSucceed(op, "3/3")
	e.Must(sandbox.CheckRoll(e.Journal(mark), db.Pods(3), leader))
	e.Must(sandbox.CheckResources(e.Pods(db), "200m", "1Gi"))
	engine.awaitMetric(`opslog_op_duration_seconds_count{phase="Succeed",type="VerticalScaling"} 1`)
	engine.awaitMetric(`opslog_projector_lag_records{site="default"} 0`)
	engine.awaitMetric(`opslog_ready 1`)
	engine.awaitMetric(`go_gc_gomemlimit_bytes 1.024e+09`)
	if text, _ := engine.get("/metrics"); strings.Contains(text, "opslog_append_duration_seconds_count 0") || strings.Contains(text, e.Namespace) {
		e.T.Errorf("no append was timed, or a namespace shows:\n%s", text)
	}
	if len(e.Cluster(db).Finalizers) == 0 {
		e.T.Error("the new engine did not put the Cluster's finalizer back")
	}
	if trail, err := engine.askAPI("/api/v1/audit?type=OpDeleted", r.token("opslog")); err != nil || !strings.Contains(trail, `"verified":true`) {
		e.T.Errorf("the deletion of an op has no verified author: %v %s", err, trail)
	}
	if trail, err := engine.askAPI("/api/v1/audit?type=VerticalScaling", r.token("opslog")); err != nil || !strings.Contains(trail, `"verified":true`) {
		e.T.Errorf("the op's verified author did not outlive the uninstall: %v %s", err, trail)
	}
	r.uninstall(engine, true)
}

const standInCRD = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[2]s.%[3]s}, spec: {
group: %[3]s, scope: Namespaced, names: {kind: %[1]s, plural: %[2]s},
versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`

const standInSet = `{apiVersion: workloads.kubeblocks.io/v1, kind: InstanceSet, metadata: {name: %[1]s-%[2]s,
labels: {app.kubernetes.io/managed-by: kubeblocks, app.kubernetes.io/instance: %[1]s}}}`

// operate has no KubeBlocks to roll the pods, so its op stays Running.
func operate(r release, e *harness.Env) {
	e.Put(fmt.Sprintf(standInCRD, "Component", "components", "apps.kubeblocks.io"))
	e.Put(fmt.Sprintf(standInCRD, "InstanceSet", "instancesets", "workloads.kubeblocks.io"))
	const theirs = "cluster.kubeblocks.io/finalizer"
	e.Kubectl("patch", "cluster", db.Cluster, "--type=merge", "-p", `{"metadata":{"finalizers":["`+theirs+`"]}}`)
	e.Put(fmt.Sprintf(standInSet, db.Cluster, db.Component))
	r.install("mode=operate", "namespaces={"+e.Namespace+"}")
	engine := r.start()
	op := e.Submit("vscale", db, "--cpu", "300m", "--memory", "1Gi")
	e.Eventually("the op to be held", func() error {
		if op := e.Op(op); op.Status.Phase != opsv1.OpsRunning || len(op.Finalizers) == 0 {
			return fmt.Errorf("%+v", op)
		}
		return nil
	})
	r.may(true, "delete", "pods", e.Namespace)
	r.may(false, "delete", "pods", "default")
	r.may(false, "patch", "pods", e.Namespace)
	r.may(false, "patch", "clusters", "default")
	if e.Spec(db).InstanceUpdateStrategy == nil {
		e.T.Error("the roll is not held")
	}
	if r.uninstall(engine, true); e.Spec(db).InstanceUpdateStrategy != nil {
		e.T.Errorf("the uninstall left the strategy %+v", e.Spec(db).InstanceUpdateStrategy)
	}
	if got := e.Op(op); len(got.Finalizers) > 0 || got.Status.Phase != opsv1.OpsRunning {
		e.T.Errorf("KubeBlocks is not left a Running op that can be deleted: %+v", got)
	}
	if got := e.Cluster(db).Finalizers; !slices.Equal(got, []string{theirs}) {
		e.T.Errorf("KubeBlocks' finalizer on the Cluster: %v", got)
	}
}

// observe watches the op that operate left.
func observe(r release, e *harness.Env) {
	state := func() string { return e.Kubectl("get", "opsrequests,clusters,pvc", "-o", "yaml") }
	before := state()
	r.install()
	engine := r.start()
	engine.awaitMetric(`opslog_ops_waiting{`)
	r.may(false, "get", "secrets", e.Namespace)
	r.may(false, "patch", "opsrequests", e.Namespace)
	r.may(true, "watch", "opsrequests", e.Namespace)
	r.uninstall(engine, false)
	if after := state(); after != before {
		e.T.Errorf("objects changed from\n%s\nto\n%s", before, after)
	}
}

func hub(r release, e *harness.Env) {
	r.install("role=hub")
	engine := r.start()
	engine.awaitMetric("opslog_ready 1")
	r.may(false, "list", "opsrequests", e.Namespace)
	r.uninstall(engine, false)
}

func (r release) may(want bool, verb, resource, namespace string) {
	r.T.Helper()
	answer := r.Run(nil, r.Sandbox.Kubectl, "auth", "can-i", verb, resource, "-n", namespace, "--as", "system:serviceaccount:"+r.Namespace+":opslog")
	if got := strings.TrimSpace(answer.Stdout); got != map[bool]string{true: "yes", false: "no"}[want] {
		r.T.Errorf("may it %s %s in %s: %s", verb, resource, namespace, answer.Output())
	}
}
