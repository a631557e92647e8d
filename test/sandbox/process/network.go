package process

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/opslog/opslog/test/sandbox"
)

const (
	// NodeAddress is where pods reach the API server, DNS and node ports. Its range, which is the pods' too, is reserved for tests.
	NodeAddress = "198.18.0.1"
	// ServiceRange must be the API server's.
	ServiceRange = "198.19.0.0/16"

	enclosedVariable = "OPSLOG_ENCLOSED"
)

// Enclosed reports whether Enclose started this program.
func Enclosed() bool { return os.Getenv(enclosedVariable) != "" }

// Enclose runs this program again, in a network with no way out. Every process that it starts ends with it.
func Enclose() error {
	scratch, err := os.MkdirTemp("", "opslog-enclosed-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	args := []string{"--net", "--pid", "--mount-proc", "--kill-child"}
	if os.Geteuid() != 0 {
		args = append(args, "--map-root-user")
	}
	// A bridge that has no hardware address of its own changes it as pods come and go. The shell stays, to collect orphans.
	script := fmt.Sprintf(`PATH=$PATH:/usr/sbin:/sbin; ip link set lo up; ip route add local %s dev lo
		ip link add pods address 02:00:00:00:00:01 type bridge; ip address add %s/16 dev pods; ip link set pods up
		"$@"; exit`, ServiceRange, NodeAddress)
	cmd := exec.Command("unshare", append(append(args, "sh", "-ec", script, "sh"), os.Args...)...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), enclosedVariable+"=1", "TMPDIR="+scratch), os.Stdout, os.Stderr
	return cmd.Run()
}

// A Network gives each pod a network namespace on one bridge, and serves the names and addresses of Services.
type Network struct {
	box *sandbox.Sandbox

	mu sync.Mutex
	// last is the latest address given out. None is used twice.
	last netip.Addr
}

// StartNetwork runs the real CoreDNS and EndpointSlice controller, and a proxy for Services, until the test ends.
// The program must be Enclosed, and the sandbox must listen on NodeAddress.
func StartNetwork(t *testing.T, box *sandbox.Sandbox, coreDNS string) *Network {
	t.Helper()
	if !Enclosed() {
		t.Fatal("a Network needs a network namespace of its own")
	}
	box.StartControllersT(t, "endpointslice", "garbagecollector")
	config := filepath.Join(box.Dir, "Corefile")
	text := fmt.Sprintf(".:53 {\n bind %s\n kubernetes cluster.local in-addr.arpa {\n  kubeconfig %s envtest\n }\n}\n", NodeAddress, box.Kubeconfig)
	dns := box.Command(t.Context(), coreDNS, "-conf", config)
	if err := cmp.Or(os.WriteFile(config, []byte(text), 0o600), dns.Start(), startProxy(t.Context(), box)); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = dns.Wait() }) // The end of the test's context has killed it.
	n := &Network{box: box, last: netip.MustParseAddr(NodeAddress)}
	sandbox.Eventually(t, "DNS to answer", func() error {
		_, err := n.ResolveService(t.Context(), "default", "kubernetes")
		return err
	})
	return n
}

// StartNode runs the pods of a namespace in the network, until Stop.
func (n *Network) StartNode(programs Programs, namespace string) (*Node, error) {
	return start(n.box, programs, namespace, n)
}

// ResolveService asks DNS for one of a Service's addresses.
func (n *Network) ResolveService(ctx context.Context, namespace, name string) (string, error) {
	resolver := net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, NodeAddress+":53")
	}}
	found, err := resolver.LookupHost(ctx, name+"."+namespace+".svc.cluster.local.")
	if err != nil {
		return "", err
	}
	return found[rand.IntN(len(found))], nil
}

func (n *Network) nextAddress() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.last = n.last.Next()
	return n.last.String()
}

// plugScript runs in a new network namespace. It joins that to the bridge of the process $1, says so, and lasts as long as its input.
const plugScript = `exec 2>&1
ip link add eth0 type veth peer name "$2" netns "$1"
nsenter --target "$1" --net ip link set "$2" master pods up
ip link set lo up; ip address add "$2/16" dev eth0; ip link set eth0 up; ip route add default via "$3"
echo; exec cat`

// plugIn gives the pod its network namespace, and the files that a resolver reads.
func (p *pod) plugIn() (unplug func(), err error) {
	o := p.object.Load()
	const resolver = "nameserver %s\nsearch %s.svc.cluster.local svc.cluster.local cluster.local\noptions ndots:5\n"
	err = writeFiles(filepath.Join(p.dir, "etc"), 0o644, map[string][]byte{
		"hosts":         fmt.Appendf(nil, "127.0.0.1 localhost\n%s %s %s\n", p.ip, p.fullName(), o.Name),
		"resolv.conf":   fmt.Appendf(nil, resolver, NodeAddress, o.Namespace),
		"nsswitch.conf": []byte("hosts: files dns\n"),
	})
	if err != nil {
		return nil, err
	}
	holder := exec.Command("unshare", "--net", "sh", "-ec", plugScript, "sh", fmt.Sprint(os.Getpid()), p.ip, NodeAddress)
	input, inputErr := holder.StdinPipe()
	output, outputErr := holder.StdoutPipe()
	if err := cmp.Or(inputErr, outputErr, holder.Start()); err != nil {
		return nil, err
	}
	unplug = func() { _ = errors.Join(input.Close(), holder.Wait()) } // What it printed says more.
	said := make([]byte, 512)
	if count, err := output.Read(said); string(said[:count]) != "\n" {
		unplug()
		return nil, errors.Join(err, errors.New(strings.TrimSpace(string(said[:count]))))
	}
	p.join = []string{"nsenter", "--target", fmt.Sprint(holder.Process.Pid), "--net", "--"}
	return unplug, nil
}
