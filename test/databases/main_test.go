// Package databases runs the shipped definitions on real databases, as local
// processes. OPSLOG_DATABASES names those to run; see docs/contributing/database-tests.md.
package databases

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
	"github.com/opslog/opslog/test/sandbox/node"
	"github.com/opslog/opslog/test/sandbox/process"
)

func TestMain(m *testing.M) { harness.Main(m) }

// A kind is what the tests know of one database.
type kind struct {
	harness.Database
	leaderRole, followerRole string
	// replicas is the count in the shipped example.
	replicas int
	connect  func(*site) database
	// setting is a field of the component's spec, in JSON. The database answers the bad value with the complaint.
	setting, good, bad, complaint string
}

// A database is a client, which learns nothing from opslog but where its Service leads.
type database interface {
	write(ctx context.Context, key int) error
	// keys returns what one member holds.
	keys(ctx context.Context, pod string) ([]int, error)
	// members returns the pods that the database itself counts, and its leader.
	members(ctx context.Context) (pods []string, leader string, err error)
}

var kinds = map[string]kind{
	"etcd": {
		Database: harness.Etcd, leaderRole: "leader", followerRole: "follower", replicas: 3, connect: connectEtcd,
		setting: `"env": [{"name": "ETCD_ELECTION_TIMEOUT", "value": %q}]`, good: "1500", bad: "100", complaint: "should be at least as 5 times",
	},
	"mongodb": {
		Database: harness.MongoDB, leaderRole: "primary", followerRole: "secondary", replicas: 3, connect: connectMongoDB,
		setting: `"configs": [{"name": "config", "variables": {"CACHE_GB": %q}}]`, good: "0.5", bad: "lots", complaint: "cacheSizeGB",
	},
	"mysql": {
		Database: harness.MySQL, leaderRole: "primary", followerRole: "secondary", replicas: 1, connect: connectMySQL,
		setting: `"configs": [{"name": "config", "variables": {"BUFFER_POOL": %q}}]`, good: "256M", bad: "lots", complaint: "innodb-buffer-pool-size",
	},
}

func chosen() []string { return strings.FieldsFunc(os.Getenv("OPSLOG_DATABASES"), isSeparator) }

func isSeparator(r rune) bool { return r == ',' || r == ' ' }

func TestChosenDatabasesExist(t *testing.T) {
	for _, name := range chosen() {
		if _, known := kinds[name]; !known {
			t.Errorf("OPSLOG_DATABASES names %q, which is not etcd, mongodb or mysql", name)
		}
	}
}

// each runs a test on those of the named databases that were chosen, or with no names on all.
func each(t *testing.T, test func(*site), names ...string) {
	if names == nil {
		names = []string{"etcd", "mongodb", "mysql"}
	}
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			if !slices.Contains(chosen(), name) {
				t.Skip("run by make test-databases")
			}
			test(newSite(t, name))
		})
	}
}

// A site is an engine with no more than its own permissions, and a node that runs one kind of database.
type site struct {
	*harness.Env
	kind
	programs process.Programs
	node     *process.Node
	db       database
}

func newSite(t *testing.T, name string) *site {
	programs, err := process.Install(t.Context(), t.Logf, filepath.Join(filepath.Dir(harness.Binary(t)), "opslog-agent"), name)
	if err != nil {
		t.Fatal(err)
	}
	all := func(*corev1.Pod) bool { return true }
	s := &site{kind: kinds[name], programs: programs, Env: harness.Private(t, sandbox.Options{Definitions: true, Node: node.Options{Elsewhere: all}})}
	s.Timeout = 3 * sandbox.Timeout
	s.node, err = process.Start(s.Sandbox, programs, s.Namespace)
	s.Must(err)
	t.Cleanup(func() {
		if s.node.Stop(); t.Failed() {
			t.Log("the containers' logs:\n" + s.node.Logs(1000))
		} else {
			s.Replay("-A")
		}
	})
	s.StartEngineIn("standalone")
	return s
}

// create makes the members, and returns a client that writes until the test ends.
func (s *site) create(members int, edits ...string) *writer {
	s.T.Helper()
	s.Create(s.Database, append(edits, fmt.Sprint("replicas: ", s.replicas), fmt.Sprint("replicas: ", members))...)
	s.db = s.connect(s)
	w := startWriter(s.T, s.db)
	s.check(w, members)
	return w
}

func (s *site) workload() string { return apis.WorkloadName(s.Database.Cluster, s.Component) }

// endpoints does what kube-proxy would: it returns the Ready pods that the component's Service selects.
func (s *site) endpoints(ctx context.Context) (names []string, err error) {
	var service corev1.Service
	var pods corev1.PodList
	if err := s.Client.Get(ctx, client.ObjectKey{Namespace: s.Namespace, Name: s.workload()}, &service); err != nil {
		return nil, err
	}
	if err := s.Client.List(ctx, &pods, client.InNamespace(s.Namespace), client.MatchingLabels(service.Spec.Selector)); err != nil {
		return nil, err
	}
	for _, pod := range pods.Items {
		if sandbox.Ready(&pod) {
			names = append(names, pod.Name)
		}
	}
	if names == nil {
		return nil, fmt.Errorf("the Service %s has no endpoint", service.Name)
	}
	return names, nil
}

// DialContext reaches a pod by its name, or one of the Service's by the Service's.
func (s *site) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	if host == s.workload() {
		pods, err := s.endpoints(ctx)
		if err != nil {
			return nil, err
		}
		host = pods[rand.IntN(len(pods))]
	}
	ip, err := s.node.Resolve(host)
	if err != nil {
		return nil, err
	}
	return new(net.Dialer).DialContext(ctx, network, net.JoinHostPort(ip, port))
}

func (s *site) password(account string) string {
	var secret corev1.Secret
	s.Must(s.Get(apis.AccountSecretName(s.workload(), account), &secret))
	return string(secret.Data[corev1.BasicAuthPasswordKey])
}

func (s *site) leader() (leader string) {
	s.T.Helper()
	s.Eventually("the database to name its leader", func() (err error) {
		_, leader, err = s.db.members(s.T.Context())
		return err
	})
	return leader
}

// check is checkMembers for the first count pods.
func (s *site) check(w *writer, count int) {
	s.T.Helper()
	s.checkMembers(w, s.Database.Pods(count)...)
}

// checkMembers waits until the database takes writes, has these pods as its members,
// agrees with the role labels, and holds every acknowledged write on each member.
func (s *site) checkMembers(w *writer, want ...string) {
	s.T.Helper()
	s.AwaitRunning(s.Database)
	acknowledged := w.awaitWrite()
	s.Eventually("the database to agree, and to hold every write", func() error {
		ctx, cancel := context.WithTimeout(s.T.Context(), sandbox.Timeout/6)
		defer cancel()
		members, leader, err := s.db.members(ctx)
		if slices.Sort(members); err != nil || !slices.Equal(members, want) {
			return fmt.Errorf("its members are %v, not %v (%w)", members, want, err)
		}
		pods := s.Pods(s.Database)
		if len(pods) != len(want) {
			return fmt.Errorf("there are %d pods", len(pods))
		}
		for _, pod := range pods {
			role := s.followerRole
			if pod.Name == leader {
				role = s.leaderRole
			}
			if label := pod.Labels[apis.LabelRole]; label != role {
				return fmt.Errorf("%s is the %s, and is labelled %q", pod.Name, role, label)
			}
			held, err := s.db.keys(ctx, pod.Name)
			if err != nil {
				return fmt.Errorf("read %s: %w", pod.Name, err)
			}
			if lost := lacking(held, acknowledged); len(lost) > 0 {
				return fmt.Errorf("%s lacks %d acknowledged writes, from %d", pod.Name, len(lost), lost[0])
			}
		}
		return nil
	})
}

func podOf(address string) string {
	name, _, _ := strings.Cut(address, ".")
	return name
}

// lacking returns the wanted keys that are not held.
func lacking(held, wanted []int) []int {
	held = slices.Sorted(slices.Values(held))
	return slices.DeleteFunc(slices.Clone(wanted), func(key int) bool {
		_, found := slices.BinarySearch(held, key)
		return found
	})
}
