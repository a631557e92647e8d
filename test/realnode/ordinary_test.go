package realnode

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

const assignedUID = 1000770000

// TestOrdinaryCluster runs the chart and each step of a database's life under all the rules at once.
func TestOrdinaryCluster(t *testing.T) {
	engine := boot(t)
	engine.publishEtcd()
	engine.startInjector()
	engine.makeOrdinary()
	engine.installChart("mode=standalone", "installCRDs=true", "runAs=assigned", "databases.registry="+privateRegistry)
	engine.Must(engine.InstallDefinitions(t.Context()))
	engine.checkOrdinary(enginePod, "opslog")

	engine.run("etcd", func(n *node) {
		n.makeOrdinary()
		n.allowPulls()
		ops := n.create("etcd", 1, etcdEdits("")...)
		n.checkOrdinary(etcd.Pod(0), "etcd")
		before := n.PodUIDs(etcd)
		ops.Run(1, "vscale", "--memory", "256Mi")
		n.Must(ops.Replaced(before))

		n.editComponent(etcd, `{"podUpdatePolicy": "StrictInPlace"}`)
		ops.Run(1, "vscale", "--memory", "1Gi")
		if limit := n.cgroup(etcd.Pod(0), "memory.max"); limit != "1073741824\n" {
			n.T.Errorf("the database's cgroup has the limit %q", limit)
		}
	})
	engine.Replay("-A")
	engine.helm("uninstall", "opslog")
}

func (n *node) makeOrdinary() {
	n.restrict()
	n.Put(`
{apiVersion: v1, kind: LimitRange, metadata: {name: limits}, spec: {limits: [{type: Container, min: {cpu: 10m, memory: 16Mi}}]}}
---
{apiVersion: v1, kind: ResourceQuota, metadata: {name: quota},
  spec: {hard: {requests.cpu: 2, requests.memory: 4Gi, limits.cpu: 8, limits.memory: 8Gi}}}`)
	n.Kubectl("wait", "resourcequota/quota", "--for", "jsonpath={.status.used}")
}

// checkOrdinary fails unless a pod has the proxy and only private images, and its program runs as the assigned user.
func (n *node) checkOrdinary(name, program string) {
	pod, err := n.pod(name)
	n.Must(err)
	if pod.Spec.Containers[0].Name != "proxy" {
		n.T.Errorf("%s has no proxy", name)
	}
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers[1:]) {
		if !strings.HasPrefix(c.Image, privateRegistry+"/") {
			n.T.Errorf("%s has the image %s", name, c.Image)
		}
	}
	if owners := n.guest("grep Uid /proc/$(pidof %s)/status", program); !strings.Contains(owners, fmt.Sprint(assignedUID)) {
		n.T.Errorf("%s runs with %s", program, owners)
	}
}

// startInjector plays OpenShift, which assigns each pod its user and refuses any other, and a mesh, which puts its proxy first.
func (n *node) startInjector() {
	var proxy corev1.Container
	n.Must(json.Unmarshal([]byte(`{"name": "proxy", "image": "pause:1", "resources": {"limits": {"cpu": "50m", "memory": "32Mi"}},
		"securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}}}`), &proxy))
	inject := func(_ context.Context, request admission.Request) admission.Response {
		var pod corev1.Pod
		if err := json.Unmarshal(request.Object.Raw, &pod); err != nil {
			return admission.Denied(err.Error())
		}
		for _, field := range []string{"runAsUser", "runAsGroup", "fsGroup"} {
			if strings.Contains(string(request.Object.Raw), `"`+field+`"`) {
				return admission.Denied(field + " is outside the namespace's range")
			}
		}
		pod.Spec.SecurityContext.RunAsUser, pod.Spec.SecurityContext.FSGroup = new(int64(assignedUID)), new(int64(assignedUID))
		if pod.Labels["sidecar.istio.io/inject"] != "false" {
			pod.Spec.Containers = slices.Insert(pod.Spec.Containers, 0, proxy)
		}
		changed, _ := json.Marshal(pod)
		return admission.PatchResponseFromRaw(request.Object.Raw, changed)
	}
	server := n.serve("127.0.0.1:0", &admission.Webhook{Handler: admission.HandlerFunc(inject)})
	server.StartTLS()
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	n.Put(fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: injector}
webhooks:
  - {name: injector.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {url: %q, caBundle: %s},
     rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}]}`,
		server.URL, base64.StdEncoding.EncodeToString(authority)))
}
