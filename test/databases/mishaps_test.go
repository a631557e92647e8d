package databases

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
		checkNoSecretLogged(s)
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

func checkNoSecretLogged(s *site) {
	secrets, err := s.Clientset.CoreV1().Secrets(s.Namespace).List(s.T.Context(), metav1.ListOptions{})
	s.Must(err)
	var values [][]byte
	for _, secret := range secrets.Items {
		delete(secret.Data, corev1.BasicAuthUsernameKey)
		for _, value := range secret.Data {
			values = append(values, value, base64.StdEncoding.AppendEncode(nil, value))
		}
	}
	var logged []byte
	for seq := range s.Head() {
		var record json.RawMessage
		s.Must(s.Engine.Get(s.T.Context(), fmt.Sprint("/api/v1/records/", seq+1), &record))
		logged = append(logged, record...)
	}
	if len(values) == 0 || !bytes.Contains(logged, []byte(s.complaint)) {
		s.T.Fatalf("there are %d secret values, and the log as read lacks even %q", len(values), s.complaint)
	}
	for _, value := range values {
		if bytes.Contains(logged, value) || bytes.Contains(s.Engine.Log(), value) {
			s.T.Error("a generated secret is in the log")
		}
	}
}
