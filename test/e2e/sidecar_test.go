package e2e

import (
	"encoding/base64"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/podkey"
	"github.com/opslog/opslog/test/harness"
)

// leaderReport returns an unsigned Event in which a pod claims to lead, from a node whose clock is years ahead.
func leaderReport(e *harness.Env, name string) *corev1.Event {
	var pod corev1.Pod
	e.Must(e.Get(name, &pod))
	return &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: e.Namespace, GenerateName: name + "."},
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: e.Namespace, Name: name, UID: pod.UID},
		Type:           corev1.EventTypeNormal, Reason: "roleProbe", Action: "roleProbe", ReportingController: "kbagent", ReportingInstance: name,
		EventTime: metav1.NewMicroTime(time.Now().AddDate(4, 0, 0)),
		Message:   fmt.Sprintf(`{"probe": "roleProbe", "code": 0, "output": %q}`, base64.StdEncoding.EncodeToString([]byte("leader"))),
	}
}

func awaitRoles(e *harness.Env, db harness.Database, leader string) {
	e.T.Helper()
	e.Eventually(leader+" to be labelled the only leader", func() error {
		for _, pod := range e.Pods(db) {
			if role := pod.Labels[apis.LabelRole]; role == "" || (role == "leader") != (pod.Name == leader) {
				return fmt.Errorf("%s has the role %q", pod.Name, role)
			}
		}
		return nil
	})
}

func switchOver(e *harness.Env, db harness.Database, to string) {
	e.T.Helper()
	request := fmt.Sprintf("type: Switchover, switchover: [{componentName: %s, instanceName: %s, candidateName: %s}]",
		db.Component, e.Leader(db), to)
	e.AwaitSucceed(e.Request("to-"+to, db.Cluster, request), "1/1")
	awaitRoles(e, db, to)
}

func TestAPodSpeaksOnlyForItself(t *testing.T) {
	e, db := harness.Parallel(t), harness.Etcd
	e.Create(db)
	first := e.Leader(db)
	others := slices.DeleteFunc(db.Pods(3), func(name string) bool { return name == first })
	second, third := others[0], others[1]
	var told corev1.EventList
	e.Must(e.Client.List(t.Context(), &told, client.InNamespace(e.Namespace), client.MatchingFields{"reason": "roleProbe"}))
	switchOver(e, db, second)
	mark := len(e.EngineWrites())

	t.Log("an unsigned report, one that another pod signed, and copies of true ones that are out of date")
	reports := []*corev1.Event{leaderReport(e, first)}
	var secret corev1.Secret
	e.Must(client.IgnoreNotFound(e.Get(apis.AgentKeyName(third), &secret)))
	if key, err := podkey.New(secret.Data[apis.AgentPrivateKey]); err != nil {
		t.Error(err)
	} else {
		reports = append(reports, leaderReport(e, first))
		key.Sign(reports[1], math.MaxInt64)
	}
	for _, old := range told.Items {
		old.ObjectMeta = metav1.ObjectMeta{Namespace: e.Namespace, GenerateName: "copy.", Annotations: old.Annotations}
		old.EventTime = reports[0].EventTime
		reports = append(reports, &old)
	}
	for _, report := range reports {
		e.Must(e.Client.Create(t.Context(), report))
	}

	// The true reports of a switchover come after those, on the same watch.
	switchOver(e, db, third)
	for _, w := range e.EngineWrites()[mark:] {
		if w.Namespace == e.Namespace && w.Resource == "pods" && w.Name == first {
			t.Errorf("the engine wrote to %s: %s", first, w.Body)
		}
	}
}

// takeKeysAway makes the pods again as releases without keys made them.
func takeKeysAway(e *harness.Env, db harness.Database) {
	shared := apis.AgentName(db.Cluster + "-" + db.Component)
	for _, pod := range e.Pods(db) {
		e.Kubectl("delete", "pod/"+pod.Name, "secret/"+apis.AgentKeyName(pod.Name))
		i := slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == apis.AgentContainer })
		sidecar := &pod.Spec.Containers[i]
		sidecar.Command = slices.DeleteFunc(sidecar.Command, func(word string) bool { return word == apis.AgentKeyFlag })
		for _, volume := range pod.Spec.Volumes {
			if strings.HasPrefix(volume.Name, "opslog-agent") && volume.Projected != nil {
				volume.Projected.Sources[0].Secret.Name = shared
			}
		}
		delete(pod.Labels, apis.LabelRole)
		delete(pod.Annotations, apis.AnnotationReportNumber)
		delete(pod.Annotations, apis.AnnotationReportVersion)
		pod.UID, pod.ResourceVersion, pod.Spec.NodeName, pod.Status = "", "", "", corev1.PodStatus{}
		e.Must(e.Client.Create(e.T.Context(), &pod))
	}
}

func TestPodsWithoutKeysServeUntilTheyAreReplaced(t *testing.T) {
	if testing.Short() {
		t.Skip("long: make test-all runs it")
	}
	e, db := harness.Serial(t), harness.Etcd
	e.Create(db)
	e.StopEngine()
	takeKeysAway(e, db)
	before := e.PodUIDs(db)
	e.StartEngine()
	e.AwaitRunning(db)
	leader := e.Leader(db)
	awaitRoles(e, db, leader)

	t.Log("a report dated years ahead does not outlast the next one")
	e.Must(e.Client.Create(t.Context(), leaderReport(e, leader)))
	switchOver(e, db, slices.DeleteFunc(db.Pods(3), func(name string) bool { return name == leader })[0])
	equal(t, "pods", e.PodUIDs(db), before)

	t.Log("a restart gives each a key, and the shared token goes")
	e.AwaitSucceed(e.Submit("restart", db), "3/3")
	for _, name := range db.Pods(3) {
		e.Must(e.Get(apis.AgentKeyName(name), &corev1.Secret{}))
	}
	e.Eventually("the shared token to go", func() error {
		if err := e.Get(apis.AgentName("meta-etcd"), &corev1.Secret{}); !apierrors.IsNotFound(err) {
			return fmt.Errorf("reading it gives %w", err)
		}
		return nil
	})
}
