package databases

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/apis"
	opsv1alpha1 "github.com/opslog/opslog/apis/operations/v1alpha1"
)

func TestReplaceTheOnlyMember(t *testing.T) {
	each(t, func(s *site) {
		w := s.Create(1)
		s.KubectlWith(fmt.Sprintf(`
apiVersion: operations.kubeblocks.io/v1alpha1
kind: OpsRequest
metadata: {name: replace}
spec:
  clusterName: %s
  type: HorizontalScaling
  horizontalScaling:
    - componentName: %s
      scaleOut: {replicaChanges: 1}
      scaleIn: {onlineInstancesToOffline: [%s]}
`, s.Database.Cluster, s.Component, s.Pod(0)), "create", "-f", "-")
		s.AwaitOp("replace", opsv1alpha1.OpsSucceed)
		s.CheckMembers(w, s.Pod(1))
		s.T.Logf("read back %d acknowledged writes", len(w.Acknowledged()))
	})
}

func TestLostVolumeFoundsNothing(t *testing.T) {
	each(t, func(s *site) {
		s.Create(1)
		deleteClaim := func() { s.Kubectl("delete", "pvc", apis.ClaimName("data", s.Pod(0)), "--wait=false") }
		before := s.PodUIDs(s.Database)
		deleteClaim()
		s.Kubectl("delete", "pod", s.Pod(0), "--wait=false")

		var pod corev1.Pod
		s.Eventually("the new pod to wait, or to serve", func() error {
			if pod = (corev1.Pod{}); s.Get(s.Pod(0), &pod) != nil || pod.UID == before[pod.Name] {
				return errors.New("there is no new pod")
			}
			if pod.Labels[apis.LabelRole] == "" && !strings.Contains(s.node.Log(pod.Name, s.Component), " waits ") {
				return errors.New("it does neither")
			}
			return nil
		})
		if role := pod.Labels[apis.LabelRole]; role != "" {
			s.T.Fatalf("an empty database serves as the %s", role)
		}

		// This is how to begin again on purpose.
		s.AwaitOp(s.Submit("stop", s.Database, "--force"), opsv1alpha1.OpsSucceed)
		deleteClaim()
		s.Kubectl("wait", "--for=delete", "pvc", apis.ClaimName("data", s.Pod(0)))
		s.AwaitOp(s.Submit("start", s.Database), opsv1alpha1.OpsSucceed)
		s.Connect()
		s.Check(s.StartWriter(), 1)
	})
}
