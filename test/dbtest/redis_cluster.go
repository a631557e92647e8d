package dbtest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/test/sandbox"
)

// redisCluster is a client of shards with two members each. As with Redis, a write counts once WAIT has confirmed it.
type redisCluster struct {
	Redis
	// shards keeps its map of the slots until a call fails.
	shards *redis.ClusterClient
}

func connectRedisCluster(s *Site) Client {
	logging.Disable()
	var secret corev1.Secret
	pod := s.Pods(s.Database)[0]
	s.Must(s.Get(apis.AccountSecretName(apis.WorkloadName(s.Database.Cluster, pod.Labels[apis.LabelComponent]), "default"), &secret))
	return &redisCluster{Redis: Redis{site: s, password: string(secret.Data[corev1.BasicAuthPasswordKey])}}
}

func (r *redisCluster) write(ctx context.Context, key int) error {
	if r.shards == nil {
		pods, err := r.site.Sandbox.Pods(ctx, r.site.Namespace, r.site.Database.Cluster)
		var seeds []string
		for _, pod := range pods {
			if sandbox.Ready(&pod) {
				seeds = append(seeds, pod.Status.PodIP+":6379")
			}
		}
		if seeds == nil {
			return errors.Join(err, errors.New("no pod is Ready"))
		}
		r.shards = redis.NewClusterClient(&redis.ClusterOptions{
			Addrs: seeds, Password: r.password, Protocol: 2, DisableIdentity: true, MaxRetries: -1, DialerRetries: 1, ContextTimeoutEnabled: true,
		})
	}
	primary, err := r.shards.MasterForKey(ctx, strconv.Itoa(key))
	if err == nil {
		err = r.writeTo(ctx, primary, key, 1)
	}
	if err != nil && !errors.Is(err, errUnconfirmed) {
		_ = r.shards.Close() // It is of no more use.
		r.shards = nil
	}
	return err
}

// CheckShards waits until a Redis Cluster takes writes, knows just the pods of this many shards, agrees
// with the role labels, and holds every acknowledged write on both members of one shard.
func (s *Site) CheckShards(w *Writer, shards int) {
	s.T.Helper()
	s.AwaitPhase(s.Database, "Running")
	acknowledged := w.AwaitWrite(s.T)
	s.Eventually("the shards to agree, and to hold every write", func() error {
		pods, held := s.Pods(s.Database), map[string][]int{}
		if len(pods) != 2*shards {
			return fmt.Errorf("there are %d pods", len(pods))
		}
		for _, pod := range pods {
			keys, err := s.DB.(*redisCluster).checkMember(s.T.Context(), pod, shards)
			if err != nil {
				return fmt.Errorf("%s: %w", pod.Name, err)
			}
			role := pod.Labels[apis.LabelRole]
			held[role] = append(held[role], keys...)
		}
		for _, role := range []string{s.LeaderRole, s.FollowerRole} {
			if lost := Lacking(held[role], acknowledged); len(lost) > 0 {
				return fmt.Errorf("no %s has %d acknowledged writes, from %d", role, len(lost), lost[0])
			}
		}
		return nil
	})
}

func (r *redisCluster) checkMember(ctx context.Context, pod corev1.Pod, shards int) (keys []int, err error) {
	address := pod.Name + ":6379"
	info, err := r.ask(ctx, address, r.password, "CLUSTER", "INFO").Text()
	for _, want := range []string{"cluster_state:ok", fmt.Sprint("cluster_size:", shards), fmt.Sprint("cluster_known_nodes:", 2*shards)} {
		if !slices.Contains(strings.Fields(info), want) {
			return nil, errors.Join(err, fmt.Errorf("it does not say %s, but %.200q", want, info))
		}
	}
	role, err := r.ask(ctx, address, r.password, "ROLE").Slice()
	if err != nil {
		return nil, err
	}
	if label := pod.Labels[apis.LabelRole]; label != map[any]string{"master": r.site.LeaderRole, "slave": r.site.FollowerRole}[role[0]] {
		return nil, fmt.Errorf("it is a %s, and is labelled %q", role[0], label)
	}
	return r.Keys(ctx, pod.Name)
}
