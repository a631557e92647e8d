package realaddons

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/apis"
	opsv1alpha1 "github.com/opslog/opslog/apis/operations/v1alpha1"
)

func redisClusterOps(s *site) {
	s.CheckShards(s.Writer, 3)
	s.promoteInShard()
	s.Run(0, "vscale", "--cpu", "600m", "--memory", "1Gi")
	s.CheckShards(s.Writer, 3)
	for _, shards := range []int{4, 3} {
		fields := fmt.Sprintf("type: HorizontalScaling, horizontalScaling: [{componentName: %s, shards: %d}]", s.Component, shards)
		s.AwaitOp(s.Request(fmt.Sprint("shards-", shards), s.Database.Cluster, fields), opsv1alpha1.OpsSucceed)
		s.CheckShards(s.Writer, shards)
	}
	s.StopAndStart(0)
	writes := len(s.Writer.Acknowledged())
	s.CheckShards(s.Writer, 3)
	s.T.Logf("read back %d acknowledged writes", writes)
}

func (s *site) promoteInShard() {
	s.T.Helper()
	pods := s.Pods(s.Database)
	heir := pods[slices.IndexFunc(pods, func(pod corev1.Pod) bool { return pod.Labels[apis.LabelRole] == s.FollowerRole })]
	s.Run(0, "promote", "--candidate", heir.Name)
	s.CheckShards(s.Writer, 3)
	if s.Must(s.Get(heir.Name, &heir)); heir.Labels[apis.LabelRole] != s.LeaderRole {
		s.T.Errorf("%s does not lead", heir.Name)
	}
}
