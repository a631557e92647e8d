package realaddons

import (
	opsv1alpha1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/test/dbtest"
)

func redisOps(s *site) {
	redis := s.DB.(*dbtest.Redis)
	s.Check(s.Writer, 2)
	s.checkConfig("maxmemory", "429496729") // The template gives Redis four fifths of the limit.
	s.vscale()
	s.checkConfig("maxmemory", "858993459")
	s.Promote(2, s.Follower())
	if operator == "standalone" { // KubeBlocks would need its program that reloads.
		s.Run(2, "configure", "--set", "maxclients=10001,maxmemory-policy=noeviction")
		defer s.checkConfig("maxclients", "10001")
		defer s.checkConfig("maxmemory-policy", "noeviction")
		s.checkConfig("maxclients", "10001")
		s.checkConfig("maxmemory-policy", "noeviction")
	}
	redis.Replicas.Store(2)
	s.Run(3, "scale-out", "--replicas", "1")
	// The newcomer leads, so that the scale-in has to hand over first.
	s.Promote(3, s.Pod(2))
	s.scaleInRedis(2)
	s.Roll("restart")
	s.AwaitOp(s.Submit("restart", redis.Sentinels), opsv1alpha1.OpsSucceed)
	// A start must not make the first pod the primary of writes that only the second has.
	s.ensureLeader(2, s.Pod(1))
	s.StopAndStart(2)
	// The addon's switchover does nothing if it is told of only one replica.
	s.ensureLeader(2, s.Pod(1))
	s.scaleInRedis(1)
	s.ReadBack(1)

	unconfirmed := redis.Unconfirmed()
	held, err := redis.Keys(s.T.Context(), s.Leader())
	s.Must(err)
	s.T.Logf("a primary alone acknowledged %d more writes, of which %d are lost", len(unconfirmed), len(dbtest.Lacking(held, unconfirmed)))
}

func (s *site) ensureLeader(members int, pod string) {
	s.T.Helper()
	if s.Leader() != pod {
		s.Promote(members, pod)
	}
}

func (s *site) scaleInRedis(members int) {
	s.T.Helper()
	s.Run(0, "scale-in", "--replicas", "1")
	s.DB.(*dbtest.Redis).Replicas.Store(int64(members - 1))
	s.Check(s.Writer, members)
}

func (s *site) checkConfig(parameter, want string) {
	s.T.Helper()
	for _, pod := range s.ComponentPods() {
		if got, err := s.DB.(*dbtest.Redis).Config(s.T.Context(), pod.Name, parameter); err != nil || got != want {
			s.T.Errorf("%s runs with %s %q, not %q (%v)", pod.Name, parameter, got, want, err)
		}
	}
}
