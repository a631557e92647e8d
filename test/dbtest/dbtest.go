// Package dbtest is a client of real databases, for the tests that run them. It writes
// throughout, and checks the members and their data against the pods. It is not a supported API.
package dbtest

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
)

// A Kind is what the tests know of one database.
type Kind struct {
	harness.Database
	LeaderRole, FollowerRole string
	// replicas is the count in the shipped example.
	replicas int
	connect  func(*Site) Client
}

// Kinds holds the shipped databases that can be run.
var Kinds = map[string]Kind{
	"etcd":    {harness.Etcd, "leader", "follower", 3, connectEtcd},
	"mongodb": {harness.MongoDB, "primary", "secondary", 3, connectMongoDB},
	"mysql":   {harness.MySQL, "primary", "secondary", 1, connectMySQL},
}

// StockKinds holds the examples of KubeBlocks' addons that can be run, by the path of the example without its extension.
var StockKinds = map[string]Kind{
	"etcd/cluster":           {harness.Database{Cluster: "etcd-cluster", Component: "etcd"}, "leader", "follower", 3, connectStockEtcd},
	"etcd/cluster-with-tls":  {harness.Database{Cluster: "etcd-cluster-tls", Component: "etcd"}, "leader", "follower", 3, connectStockEtcd},
	"redis/cluster":          {harness.Database{Cluster: "redis-replication", Component: "redis"}, "primary", "secondary", 2, connectRedis},
	"redis/cluster-sharding": {harness.Database{Cluster: "redis-sharding", Component: "shard"}, "primary", "secondary", 2, connectRedisCluster},
	"zookeeper/cluster":      {harness.Database{Cluster: "zookeeper-cluster", Component: "zookeeper"}, "leader", "follower", 3, connectZooKeeper},
}

// A Client learns nothing from opslog but where the database's Service leads.
type Client interface {
	write(ctx context.Context, key int) error
	// Keys returns what one member holds.
	Keys(ctx context.Context, pod string) ([]int, error)
	// members returns the pods that the database itself counts, and its leader.
	members(ctx context.Context) (pods []string, leader string, err error)
}

// A Site is one database in one namespace.
type Site struct {
	*harness.Env
	Kind
	DB Client
	// Resolve gives the address of a pod, by its name or its host name.
	Resolve func(host string) (string, error)
	// Service, if set, is the one that clients use. Resolve must know it.
	Service string
	// WritePause is the time between two writes.
	WritePause time.Duration
}

// Connect makes a new client.
func (s *Site) Connect() { s.DB = s.connect(s) }

// Create makes the members, and returns a client that writes until the test ends.
func (s *Site) Create(members int, edits ...string) *Writer {
	s.T.Helper()
	s.Env.Create(s.Database, append(edits, fmt.Sprint("replicas: ", s.replicas), fmt.Sprint("replicas: ", members))...)
	s.Connect()
	w := s.StartWriter()
	s.Check(w, members)
	return w
}

func (s *Site) workload() string { return apis.WorkloadName(s.Database.Cluster, s.Component) }

// ComponentPods leaves out the pods of the Cluster's other components.
func (s *Site) ComponentPods() []corev1.Pod {
	return slices.DeleteFunc(s.Pods(s.Database), func(pod corev1.Pod) bool { return pod.Labels[apis.LabelComponent] != s.Component })
}

// Endpoints does what kube-proxy would: it returns the Ready pods that the component's Service selects.
func (s *Site) Endpoints(ctx context.Context) (names []string, err error) {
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
func (s *Site) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	if host == s.workload() && s.Service == "" {
		pods, err := s.Endpoints(ctx)
		if err != nil {
			return nil, err
		}
		host = pods[rand.IntN(len(pods))]
	}
	ip, err := s.Resolve(host)
	if err != nil {
		return nil, err
	}
	return new(net.Dialer).DialContext(ctx, network, net.JoinHostPort(ip, port))
}

// Password reads an account's Secret.
func (s *Site) Password(account string) string {
	var secret corev1.Secret
	s.Must(s.Get(apis.AccountSecretName(s.workload(), account), &secret))
	return string(secret.Data[corev1.BasicAuthPasswordKey])
}

// Leader asks the database which pod leads.
func (s *Site) Leader() (leader string) {
	s.T.Helper()
	s.Eventually("the database to name its leader", func() (err error) {
		_, leader, err = s.DB.members(s.T.Context())
		return err
	})
	return leader
}

// Check is CheckMembers for the first count pods.
func (s *Site) Check(w *Writer, count int) {
	s.T.Helper()
	s.CheckMembers(w, s.Database.Pods(count)...)
}

// CheckMembers waits until the database takes writes, has these pods as its members,
// agrees with the role labels, and holds every acknowledged write on each member.
func (s *Site) CheckMembers(w *Writer, want ...string) {
	s.T.Helper()
	s.AwaitRunning(s.Database)
	acknowledged := w.AwaitWrite(s.T)
	s.Eventually("the database to agree, and to hold every write", func() error {
		ctx, cancel := context.WithTimeout(s.T.Context(), s.Timeout/18)
		defer cancel()
		members, leader, err := s.DB.members(ctx)
		if slices.Sort(members); err != nil || !slices.Equal(members, want) {
			return fmt.Errorf("its members are %v, not %v (%w)", members, want, err)
		}
		pods := s.ComponentPods()
		if len(pods) != len(want) {
			return fmt.Errorf("there are %d pods", len(pods))
		}
		for _, pod := range pods {
			role := s.FollowerRole
			if pod.Name == leader {
				role = s.LeaderRole
			}
			if label := pod.Labels[apis.LabelRole]; label != role {
				return fmt.Errorf("%s is the %s, and is labelled %q", pod.Name, role, label)
			}
			held, err := s.DB.Keys(ctx, pod.Name)
			if err != nil {
				return fmt.Errorf("read %s: %w", pod.Name, err)
			}
			if lost := Lacking(held, acknowledged); len(lost) > 0 {
				return fmt.Errorf("%s lacks %d acknowledged writes, from %d", pod.Name, len(lost), lost[0])
			}
		}
		return nil
	})
}

// PodOf returns the name of the pod with a host name.
func PodOf(address string) string {
	name, _, _ := strings.Cut(address, ".")
	return name
}

// Lacking returns the wanted keys that are not held.
func Lacking(held, wanted []int) []int {
	held = slices.Sorted(slices.Values(held))
	return slices.DeleteFunc(slices.Clone(wanted), func(key int) bool {
		_, found := slices.BinarySearch(held, key)
		return found
	})
}

// Follower names one of the first three pods that does not lead.
func (s *Site) Follower() string {
	leader, pods := s.Leader(), s.Database.Pods(3)
	return pods[slices.IndexFunc(pods, func(name string) bool { return name != leader })]
}

// Replaced says which pod is still the one that it was.
func (s *Site) Replaced(before map[string]types.UID) error {
	for _, pod := range s.ComponentPods() {
		if before[pod.Name] == pod.UID {
			return fmt.Errorf("%s is as it was", pod.Name)
		}
	}
	return nil
}
