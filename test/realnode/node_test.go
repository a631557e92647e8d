package realnode

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/opslog/opslog/test/dbtest"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
)

const (
	nodeName = "node-a"
	// timeout allows for emulation, under which a program runs some twenty times slower.
	timeout = 10 * time.Minute
	volumes = 24
)

// A node is a virtual machine with a kubelet, and the control plane beside it, as one test sees them.
type node struct {
	*harness.Env
	// scheduler is set only in the node that boot returns.
	scheduler *os.Process
}

func boot(t *testing.T) *node {
	if os.Getenv(insideVariable) == "" {
		t.Skip("run by make test-node")
	}
	n := &node{Env: harness.Private(t, sandbox.Options{
		NoNode: true, MinReady: true, Listen: envtest.ListenAddr{Address: apiIP, Port: "443"},
		APIServerFlags: map[string]string{
			"advertise-address": hostIP, "service-cluster-ip-range": serviceRange, "disable-admission-plugins": "",
			"kubelet-preferred-address-types": "InternalIP", "enable-aggregator-routing": "true",
		},
	})}
	n.Timeout, n.Installed = timeout, true
	n.startRegistries()
	n.startMachine()

	n.write("ca.crt", string(n.Config.CAData))
	n.write("Corefile", fmt.Sprintf(".:53 {\n bind %s\n kubernetes cluster.local {\n  kubeconfig %s envtest\n }\n}\n", hostIP, n.Kubeconfig))
	quiet := []string{"--kubeconfig", n.Kubeconfig, "--leader-elect=false", "--secure-port=0"}
	n.start(filepath.Join(installed.kubernetes, "kube-controller-manager"), append(quiet, "--root-ca-file=ca.crt")...)
	n.scheduler = n.start(filepath.Join(installed.kubernetes, "kube-scheduler"), quiet...)
	n.start(filepath.Join(installed.coreDNS, "coredns"))
	n.awaitNode(corev1.ConditionTrue)
	n.makeVolumes()
	return n
}

// run gives a subtest a namespace of its own, and leaves none of its Clusters running.
func (n *node) run(name string, test func(*node)) {
	n.T.Run(name, func(t *testing.T) {
		sub := &node{Env: n.Sub(t)}
		defer func() {
			if t.Failed() {
				sub.logTrouble()
			}
			sub.removeClusters()
		}()
		test(sub)
	})
}

func (n *node) removeClusters() {
	for name := range strings.FieldsSeq(n.Kubectl("get", "clusters", "-o", "name")) {
		n.Kubectl("patch", name, "--type", "merge", "-p", `{"spec": {"terminationPolicy": "WipeOut"}}`)
		n.Kubectl("delete", name, "--wait=false", "--ignore-not-found")
	}
	n.Eventually("the Clusters and their pods to go", func() error {
		if left := n.Kubectl("get", "clusters,pods", "-o", "name"); left != "" {
			time.Sleep(time.Second) // The virtual machine needs the processor.
			return errors.New(left)
		}
		return nil
	})
}

func (n *node) logTrouble() {
	for _, command := range []string{
		"get clusters,opsrequests,pods,pvc,pdb -o wide", "get events --field-selector type=Warning,reason!=Unhealthy", "opslog why",
		"logs --all-containers --prefix --tail 6 --ignore-errors -l app.kubernetes.io/managed-by=kubeblocks",
	} {
		n.T.Logf("kubectl %s:\n%s", command, n.tryKubectl(append(strings.Fields(command), "-n", n.Namespace)...).Output())
	}
}

// tryKubectl runs kubectl with the plugin on its PATH, however it ends.
func (n *node) tryKubectl(args ...string) harness.Result {
	path := "PATH=" + filepath.Dir(harness.Built(n.T, "kubectl-opslog")) + ":" + os.Getenv("PATH")
	return n.Run([]string{path}, n.Sandbox.Kubectl, args...)
}

func (n *node) write(file, text string) {
	n.Must(os.WriteFile(filepath.Join(n.Dir, file), []byte(text), 0o600))
}

// start runs a program until the test ends.
func (n *node) start(program string, args ...string) *os.Process {
	log, err := os.Create(filepath.Join(n.Dir, filepath.Base(program)+".log"))
	n.Must(err)
	defer log.Close()
	cmd := n.Command(n.T.Context(), program, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = n.Dir, log, log
	n.Must(cmd.Start())
	n.T.Cleanup(func() {
		if _ = cmd.Wait(); n.T.Failed() {
			text, _ := os.ReadFile(log.Name())
			n.T.Logf("the end of the log of %s:\n%s", filepath.Base(program), text[max(0, len(text)-1000):])
		}
	})
	return cmd.Process
}

func (n *node) startMachine() {
	_, err := shell("", `root=$1/root; cp -a "$2" "$root"; cp -R testdata/guest/. "$root"; cp "$3" "$root/usr/bin"; cp "$4" "$root/etc/kubeconfig"
		mke2fs -q -t ext4 -d "$root" "$1/disk" 16G; rm -r "$root"`,
		n.Dir, installed.guest, filepath.Join(installed.kubernetes, "kubelet"), n.Kubeconfig)
	n.Must(err)
	// What is turned off is slow to emulate. With fixed addresses, a program is translated only once.
	const cpu = "max,la57=off,smap=off,smep=off,pku=off,pks=off,erms=off"
	const boot = "root=/dev/nvme0n1 rw init=/init console=ttyS0 quiet mitigations=off norandmaps init_on_alloc=0 apparmor=0 audit=0 tsc=reliable"
	// The root is an NVMe disk, for which this kernel needs no initramfs.
	n.start("qemu-system-x86_64", "-accel", "tcg,thread=multi,tb-size=2048", "-cpu", cpu, "-smp", "2", "-m", "6G",
		"-display", "none", "-monitor", "none", "-no-reboot", "-serial", "stdio",
		"-kernel", filepath.Join(installed.guest, "vmlinuz"), "-append", boot,
		"-drive", "file=disk,if=none,id=disk,format=raw,cache=unsafe", "-device", "nvme,drive=disk,serial=1",
		"-netdev", "tap,id=net,ifname=tap0,script=no,downscript=no", "-device", "virtio-net-pci,netdev=net,romfile=")
}

// guest runs a script in the virtual machine, and returns what it prints.
func (n *node) guest(format string, args ...any) string {
	n.T.Helper()
	conn, err := net.DialTimeout("tcp", guestIP+":2222", timeout)
	n.Must(err)
	defer conn.Close()
	script := fmt.Sprintf(format, args...)
	_, err = fmt.Fprintf(conn, "exec 2>&1; set -e\n%s\necho done; exit\n", script)
	n.Must(err)
	out, err := io.ReadAll(conn)
	said, done := strings.CutSuffix(string(out), "done\n")
	if !done {
		n.T.Fatalf("%s: %v\n%s", script, err, said)
	}
	return said
}

func (n *node) awaitNode(ready corev1.ConditionStatus) {
	n.Eventually("the node's Ready to be "+string(ready), func() error {
		var machine corev1.Node
		err := n.Get(nodeName, &machine)
		for _, c := range machine.Status.Conditions {
			if c.Type == corev1.NodeReady && c.Status == ready {
				return nil
			}
		}
		return fmt.Errorf("it has %v (%w)", machine.Status.Conditions, err)
	})
}

// makeVolumes offers folders that belong to root, as a new disk's does. None is used twice.
func (n *node) makeVolumes() {
	n.guest("for i in $(seq %d); do mkdir -p /volumes/$i; done", volumes)
	n.Put(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: kubernetes.io/no-provisioner, volumeBindingMode: WaitForFirstConsumer,
  metadata: {name: local, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}}`)
	for i := 1; i <= volumes; i++ {
		n.Put(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: local-%d}, spec: {
  storageClassName: local, capacity: {storage: 20Gi}, accessModes: [ReadWriteOnce], local: {path: /volumes/%[1]d},
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [%s]}]}]}}}}`, i, nodeName))
	}
}

func (n *node) pod(name string) (*corev1.Pod, error) {
	var pod corev1.Pod
	return &pod, n.Get(name, &pod)
}

// create makes one of the shipped databases, with a client that writes to it.
func (n *node) create(name string, members int, edits ...string) dbtest.Ops {
	site := &dbtest.Site{Env: n.Env, Kind: dbtest.Kinds[name], WritePause: 250 * time.Millisecond, Resolve: n.addressOf}
	return dbtest.Ops{Site: site, Writer: site.Create(members, edits...), Submit: n.Submit}
}

func (n *node) addressOf(host string) (string, error) {
	pod, err := n.pod(dbtest.PodOf(host))
	if err == nil && pod.Status.PodIP == "" {
		err = fmt.Errorf("%s has no address", pod.Name)
	}
	return pod.Status.PodIP, err
}
