// Package process runs pods' containers as local processes, so that the sandbox
// can hold real databases. Each pod has its own mounts, and either a loopback address or
// a place in a Network. It isolates nothing that matters to security and enforces no resource
// limit: run only definitions that you trust. It is not a supported API.
package process

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"github.com/opslog/opslog/test/sandbox"
)

// A Node is the kubelet of one namespace. The sandbox's simulated node must leave
// those pods to it (node.Options.Elsewhere), and still schedules them and binds claims.
type Node struct {
	box      *sandbox.Sandbox
	programs Programs
	network  *Network // nil if the pods share the host's
	dir      string
	stop     func()
	held     sync.RWMutex
	// down has the names of the pods whose containers may not start.
	down sync.Map

	mu   sync.Mutex
	pods map[types.UID]*pod
	// last is the latest address given out. None is used twice.
	last netip.Addr
}

// Start runs the pods of a namespace until Stop, on the host's network.
func Start(box *sandbox.Sandbox, programs Programs, namespace string) (*Node, error) {
	return start(box, programs, namespace, nil)
}

func start(box *sandbox.Sandbox, programs Programs, namespace string, network *Network) (*Node, error) {
	dir, err := os.MkdirTemp(box.Dir, "node-")
	if err != nil {
		return nil, err
	}
	// The first address is random, so that sandboxes can run side by side.
	n := &Node{box: box, programs: programs, network: network, dir: dir, pods: map[types.UID]*pod{}}
	n.last = netip.AddrFrom4([4]byte{127, byte(1 + rand.IntN(253)), byte(rand.IntN(256)), 0})
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	seen := func(obj any, gone bool) {
		if missed, ok := obj.(cache.DeletedFinalStateUnknown); ok {
			obj = missed.Obj
		}
		if p := n.podChanged(obj.(*corev1.Pod), gone); p != nil {
			running.Go(func() { p.run(ctx) })
		}
	}
	factory := informers.NewSharedInformerFactoryWithOptions(box.Clientset, 0, informers.WithNamespace(namespace))
	_, err = factory.Core().V1().Pods().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(obj any) { seen(obj, false) },
		UpdateFunc: func(_, obj any) { seen(obj, false) },
		DeleteFunc: func(obj any) { seen(obj, true) },
	})
	factory.Start(ctx.Done())
	n.stop = func() {
		cancel()
		factory.Shutdown()
		running.Wait()
	}
	if err != nil {
		n.stop()
	}
	return n, err
}

// Stop kills every container, and leaves the objects as they are.
func (n *Node) Stop() { n.stop() }

// podChanged returns a pod that is new to the node, or nil.
func (n *Node) podChanged(object *corev1.Pod, gone bool) (fresh *pod) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if object.Spec.NodeName == "" {
		return nil
	}
	p := n.pods[object.UID]
	if p == nil {
		ip, localhost := n.addresses()
		p = newPod(n, object, ip, localhost)
		n.pods[object.UID], fresh = p, p
	}
	p.object.Store(object)
	if gone || object.DeletionTimestamp != nil {
		p.terminate()
	}
	if gone {
		delete(n.pods, object.UID)
	}
	if n.network == nil && (fresh != nil || gone) {
		if err := n.writeHosts(); err != nil {
			slog.Warn("the process node cannot write host names", "error", err)
		}
	}
	return fresh
}

func (n *Node) addresses() (ip, localhost string) {
	if n.network != nil {
		return n.network.nextAddress(), "127.0.0.1"
	}
	own := n.last.Next()
	n.last = own.Next()
	return n.last.String(), own.String()
}

// writeHosts stands in for DNS. A pod's localhost is an address of its own, since all pods share one network.
func (n *Node) writeHosts() (err error) {
	var hosts strings.Builder
	for _, p := range n.pods {
		fmt.Fprintln(&hosts, p.ip, p.fullName(), p.object.Load().Name)
	}
	for _, p := range n.pods {
		err = errors.Join(err, writeFiles(filepath.Join(p.dir, "etc"), 0o644, map[string][]byte{
			"hosts": []byte(p.localhost + " localhost\n" + hosts.String()), "nsswitch.conf": []byte("hosts: files\n"),
		}))
	}
	return err
}

// Resolve returns the address of the pod with this name, short or full.
func (n *Node) Resolve(host string) (string, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, p := range n.pods {
		if host == p.fullName() || host == p.object.Load().Name {
			return p.ip, nil
		}
	}
	return "", fmt.Errorf("no pod has the name %s", host)
}

// Hold keeps the node from reporting, and so from starting or removing a pod, until release. Containers go on running.
func (n *Node) Hold() (release func()) {
	n.held.Lock()
	return sync.OnceFunc(n.held.Unlock)
}

// Signal signals a container's first process. If that ends, the container is started again.
func (n *Node) Signal(pod, container string, signal os.Signal) error {
	c, err := n.container(pod, container)
	if err != nil {
		return err
	}
	return c.signal(signal)
}

func (n *Node) container(pod, name string) (*runner, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, p := range n.pods {
		i := slices.IndexFunc(p.containers, func(c *runner) bool { return c.spec.Name == name })
		if p.object.Load().Name == pod && i >= 0 {
			return p.containers[i], nil
		}
	}
	return nil, fmt.Errorf("pod %s has no container %s", pod, name)
}

// Down kills a container, and keeps those of every pod with this name from starting until up.
func (n *Node) Down(pod, container string) (up func(), err error) {
	n.down.Store(pod, true)
	return func() { n.down.Delete(pod) }, n.Signal(pod, container, os.Kill)
}

// Log returns all that a container has printed in the pod that has this name now.
func (n *Node) Log(pod, container string) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, p := range n.pods {
		if p.object.Load().Name == pod {
			return tail(filepath.Join(p.dir, container+".log"), 0, math.MaxInt)
		}
	}
	return ""
}

// Logs returns the end of what each container has printed, in pods past and present, and of the logs in /tmp and on claims.
func (n *Node) Logs(bytesEach int) string {
	var all strings.Builder
	for _, pattern := range []string{"pods/*/*.log", "pods/*/*.tmp/*.log", "claims/*/*.log"} {
		files, _ := fs.Glob(os.DirFS(n.dir), pattern) // The pattern is well formed.
		for _, file := range files {
			if text := tail(filepath.Join(n.dir, file), 0, bytesEach); text != "" {
				fmt.Fprintf(&all, "== %s\n%s\n", file, text)
			}
		}
	}
	return all.String()
}

func tail(file string, from, most int) string {
	text, _ := os.ReadFile(file) // No file is no output.
	return string(text[min(len(text), max(from, len(text)-most)):])
}
