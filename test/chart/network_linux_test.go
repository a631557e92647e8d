package chart

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
)

const isolatedVariable = "OPSLOG_TEST_OWN_NETWORK"

// inOwnNetwork reports whether the test is in a network namespace with no way out, where all of 192.0.2.0/24 is local.
// If it is not, it runs the test again in one. The API server's proxy refuses loopback, and commands try 127.0.0.1:7070.
func inOwnNetwork(t *testing.T) bool {
	t.Helper()
	if os.Getenv(isolatedVariable) != "" {
		return true
	}
	isolated := func(script string, args ...string) *exec.Cmd {
		const setUp = "PATH=$PATH:/usr/sbin:/sbin; ip link set lo up; ip address add 192.0.2.1/24 dev lo; "
		cmd := exec.CommandContext(t.Context(), "/bin/sh", append([]string{"-ec", setUp + script, "sh"}, args...)...)
		cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
		if os.Geteuid() != 0 {
			cmd.SysProcAttr.Cloneflags |= syscall.CLONE_NEWUSER
			cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
			cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
		}
		return cmd
	}
	if out, err := isolated("true").CombinedOutput(); err != nil {
		t.Skipf("no network namespace can be set up here: %v %s", err, out)
	}
	// Nothing can be downloaded in there.
	sandbox.Helm(t)
	if _, err := sandbox.Assets(t.Context(), t.Logf); err != nil {
		t.Fatal(err)
	}
	cmd := isolated(`exec "$@"`, os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), isolatedVariable+"=1", "OPSLOG_PROGRAMS="+filepath.Dir(harness.Built(t, "opslog")))
	out, err := cmd.CombinedOutput()
	if t.Logf("%s", out); err != nil {
		t.Fatal(err)
	}
	return false
}

// publish plays the kubelet and the controllers that put a pod behind its Service.
func (r release) publish() {
	r.T.Helper()
	r.Put(`{apiVersion: v1, kind: Pod, metadata: {name: opslog-0}, spec: {nodeName: elsewhere,
		securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}},
		containers: [{name: opslog, image: opslog, resources: {limits: {cpu: 100m, memory: 64Mi}},
			securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}]}}`)
	pod := &corev1.Pod{}
	r.Must(r.Get("opslog-0", pod))
	pod.Status.PodIP, pod.Status.PodIPs = r.ip, []corev1.PodIP{{IP: r.ip}}
	r.Must(r.Client.Status().Update(r.T.Context(), pod))
	target := fmt.Sprintf("targetRef: {kind: Pod, name: opslog-0, namespace: %s}", r.Namespace)
	const ports = "ports: [{name: https, port: 7070}, {name: webhook, port: 9443}]"
	r.Put(fmt.Sprintf(`{apiVersion: v1, kind: Endpoints, metadata: {name: opslog}, subsets: [{addresses: [{ip: %s, %s}], %s}]}`,
		r.ip, target, ports))
	r.Put(fmt.Sprintf(`{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4,
		metadata: {name: opslog, labels: {kubernetes.io/service-name: opslog}}, endpoints: [{addresses: [%s], %s}], %s}`,
		r.ip, target, ports))
}
