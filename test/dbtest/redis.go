package dbtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/test/harness"
)

// Redis is a client of a primary, its replicas and three Sentinels.
//
// Redis replicates after it has answered, and Sentinel may promote any replica. So a write counts as
// acknowledged only once WAIT has confirmed it on every replica. The others are counted apart.
type Redis struct {
	// Replicas is how many must confirm a write. Raise it before a scale-out, and lower it after a scale-in.
	Replicas atomic.Int64

	site                       *Site
	Sentinels                  harness.Database
	password, sentinelPassword string
	// primary keeps its one connection until a call on it fails.
	primary *redis.Client

	mu          sync.Mutex
	unconfirmed []int
}

func connectRedis(s *Site) Client {
	logging.Disable()
	r := &Redis{site: s, Sentinels: harness.Database{Cluster: s.Database.Cluster, Component: "redis-sentinel"}, password: s.Password("default")}
	var secret corev1.Secret
	s.Must(s.Get(apis.AccountSecretName(apis.WorkloadName(r.Sentinels.Cluster, r.Sentinels.Component), "default"), &secret))
	r.sentinelPassword = string(secret.Data[corev1.BasicAuthPasswordKey])
	r.Replicas.Store(int64(s.replicas - 1))
	return r
}

func (r *Redis) open(address, password string) *redis.Client {
	return redis.NewClient(&redis.Options{
		Addr: address, Password: password, Dialer: r.site.DialContext, Protocol: 2, DisableIdentity: true,
		PoolSize: 1, MaxRetries: -1, DialerRetries: 1, ContextTimeoutEnabled: true,
	})
}

func (r *Redis) ask(ctx context.Context, address, password string, command ...any) *redis.Cmd {
	server := r.open(address, password)
	defer server.Close()
	return server.Do(ctx, command...)
}

func (r *Redis) write(ctx context.Context, key int) error {
	if r.primary == nil {
		r.primary = r.open(r.site.Service+":6379", r.password)
	}
	err := r.writeTo(ctx, r.primary, key, r.Replicas.Load())
	if err != nil && !errors.Is(err, errUnconfirmed) {
		_ = r.primary.Close() // It is of no more use.
		r.primary = nil
	}
	return err
}

var errUnconfirmed = errors.New("not every replica confirmed the write")

// writeTo sends both commands at once, since WAIT speaks only of its own connection.
func (r *Redis) writeTo(ctx context.Context, primary *redis.Client, key int, replicas int64) error {
	const patience = 100 * time.Millisecond
	both := primary.Pipeline()
	set, wait := both.Set(ctx, strconv.Itoa(key), "", 0), both.Do(ctx, "WAIT", replicas, patience.Milliseconds())
	_, err := both.Exec(ctx)
	if confirmed, _ := wait.Val().(int64); set.Val() == "OK" && confirmed < replicas {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.unconfirmed = append(r.unconfirmed, key)
		return cmp.Or(err, errUnconfirmed)
	}
	return err
}

// Unconfirmed returns the keys that a primary acknowledged, and WAIT did not confirm.
func (r *Redis) Unconfirmed() []int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.unconfirmed)
}

// Keys returns what one member holds.
func (r *Redis) Keys(ctx context.Context, pod string) ([]int, error) {
	return numbers(r.ask(ctx, pod+":6379", r.password, "KEYS", "*").StringSlice())
}

func numbers(texts []string, err error) (keys []int, _ error) {
	for _, text := range texts {
		key, bad := strconv.Atoi(text)
		keys, err = append(keys, key), errors.Join(err, bad)
	}
	return keys, err
}

// Config returns the value that a member runs with.
func (r *Redis) Config(ctx context.Context, pod, parameter string) (string, error) {
	pair, err := r.ask(ctx, pod+":6379", r.password, "CONFIG", "GET", parameter).StringSlice()
	if len(pair) != 2 {
		return "", errors.Join(err, fmt.Errorf("%s has no parameter %s", pod, parameter))
	}
	return pair[1], err
}

var onlineReplica = regexp.MustCompile(`(?m)^slave\d+:ip=([^,]+),.*state=online`)

// members needs all Sentinels to name one primary.
func (r *Redis) members(ctx context.Context) (pods []string, leader string, err error) {
	for _, sentinel := range r.Sentinels.Pods(3) {
		address, err := r.ask(ctx, sentinel+":26379", r.sentinelPassword, "SENTINEL", "get-master-addr-by-name", r.site.workload()).StringSlice()
		if err != nil {
			return nil, "", fmt.Errorf("ask %s: %w", sentinel, err)
		}
		if leader != "" && leader != PodOf(address[0]) {
			return nil, "", fmt.Errorf("the Sentinels name both %s and %s", leader, address[0])
		}
		leader = PodOf(address[0])
	}
	info, err := r.ask(ctx, leader+":6379", r.password, "INFO", "replication").Text()
	for _, replica := range onlineReplica.FindAllStringSubmatch(info, -1) {
		pods = append(pods, PodOf(replica[1]))
	}
	return append(pods, leader), leader, err
}
