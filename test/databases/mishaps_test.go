package databases

import (
	"fmt"
	"maps"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	opsv1alpha1 "github.com/opslog/opslog/apis/operations/v1alpha1"
)

func TestMishaps(t *testing.T) {
	each(t, func(s *site) {
		w := s.Create(3, "      volumeClaimTemplates:", "      persistentVolumeClaimRetentionPolicy: {whenScaled: Retain}\n      volumeClaimTemplates:")
		for _, mishap := range []func(*site){killLeader, returnOnOldVolume, rebuildInPlace, rejectedConfig} {
			mishap(s)
			s.Check(w, 3)
		}
		s.CheckNoSecretLogged(s.complaint)
	})
}

func killLeader(s *site) {
	var pod corev1.Pod
	leader := s.Leader()
	s.Must(s.node.Signal(leader, s.Component, os.Kill))
	s.Eventually("the leader's container to start again", func() error {
		s.Must(s.Get(leader, &pod))
		if status := pod.Status.ContainerStatuses[0]; status.RestartCount == 0 || !status.Ready {
			return fmt.Errorf("its status is %+v", status)
		}
		return nil
	})
}

func returnOnOldVolume(s *site) {
	claims, last := s.ClaimUIDs(s.Database), s.Pod(2)
	s.AwaitOp(s.Submit("scale-in", s.Database, "--offline-instances", last), opsv1alpha1.OpsSucceed)
	s.AwaitOp(s.Submit("scale-out", s.Database, "--online-instances", last), opsv1alpha1.OpsSucceed)
	if !maps.Equal(s.ClaimUIDs(s.Database), claims) {
		s.T.Error("the claims were not retained")
	}
}

// rebuildInPlace empties a member, which must then copy the data from the others.
func rebuildInPlace(s *site) {
	member := s.Pod(1)
	if member == s.Leader() {
		member = s.Pod(2)
	}
	const request = "type: RebuildInstance, force: true, rebuildFrom: [{componentName: %s, inPlace: true, instances: [{name: %s}]}]"
	before := s.ClaimUIDs(s.Database)
	s.AwaitOp(s.Request("rebuild", s.Database.Cluster, fmt.Sprintf(request, s.Component, member)), opsv1alpha1.OpsSucceed)
	for name, uid := range s.ClaimUIDs(s.Database) {
		if replaced := uid != before[name]; replaced != strings.HasSuffix(name, member) {
			s.T.Errorf("the claim %s is new: %t", name, replaced)
		}
	}
}

// rejectedConfig sticks a restart on a setting that the database refuses, and then corrects the setting.
func rejectedConfig(s *site) {
	configure := func(value string) {
		field, body, _ := strings.Cut(fmt.Sprintf(s.field, value), ": ")
		s.Kubectl("patch", "cluster", s.Database.Cluster, "--type", "json", "-p",
			fmt.Sprintf(`[{"op": "add", "path": "/spec/componentSpecs/0/%s", "value": %s}]`, strings.Trim(field, `"`), body))
	}
	before, release := s.PodUIDs(s.Database), s.node.Hold()
	defer release()
	op := s.Submit("restart", s.Database)
	s.AwaitWait(op, "Terminating", "")
	configure(s.bad)
	release()

	s.Eventually("why to give the database's last words", func() error {
		waits, err := s.Why(op)
		if err == nil && (len(waits) == 0 || waits[0].Reason != "CrashLoop" || !strings.Contains(waits[0].Detail, s.complaint)) {
			return fmt.Errorf("it gives %+v", waits)
		}
		return err
	})
	s.T.Log("opslog why:\n" + s.Opslog("why", op))
	untouched := s.PodUIDs(s.Database)
	if maps.DeleteFunc(untouched, func(name string, uid types.UID) bool { return before[name] != uid }); len(untouched) != 2 {
		s.T.Errorf("the setting reached more than one pod: only %v are as they were", untouched)
	}
	configure(s.good)
	s.AwaitOp(op, opsv1alpha1.OpsSucceed)
}
