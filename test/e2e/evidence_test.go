package e2e

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/executor/postmortem"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox/node"
)

const lastWords = "cannot open ibdata1"

// crash makes the first member fail, with a log that holds its password.
func crash(e *harness.Env) (password string, cure func()) {
	e.T.Helper()
	var secret corev1.Secret
	e.Must(e.Get("orders-mysql-account-root", &secret))
	password = string(secret.Data["password"])
	pod := e.Pods(harness.MySQL)[0]
	e.Logs.Set(e.Namespace, pod.Name, pod.Spec.Containers[0].Name, node.Log{
		Current: "a later run\n", Previous: "tried " + password + " as root\n\x1b[2J" + lastWords + "\n",
	})
	return password, e.Fault(node.Fault{Kind: node.CrashLoop, Name: pod.Name})
}

// awaitWhyOfCluster waits until why, which may be given other flags and logins, says something of the Cluster.
func awaitWhyOfCluster(e *harness.Env, env []string, want string, flags ...string) (out string) {
	e.T.Helper()
	e.Eventually("why to say "+want, func() error {
		out = e.Run(env, harness.Binary(e.T), append([]string{"why", "cluster/orders", "-n", e.Namespace}, flags...)...).Output()
		if !strings.Contains(out, want) {
			return errors.New(out)
		}
		return nil
	})
	return out
}

func TestAFailedContainersLogOutlivesItsPodAndStaysOutOfTheLog(t *testing.T) {
	e := harness.Parallel(t)
	e.Create(harness.MySQL)
	before := e.Head()
	password, cure := crash(e)
	if out := awaitWhyOfCluster(e, nil, lastWords); strings.Contains(out, password) || strings.Contains(out, "\x1b") ||
		!strings.Contains(out, "| tried [redacted] as root") || strings.Contains(out, "a later run") ||
		strings.Contains(out, "an earlier Pod") {
		t.Errorf("why says:\n%s", out)
	}
	pod := e.Pods(harness.MySQL)[0]
	equal(t, "reads of the log", e.Logs.Reads(e.Namespace, pod.Name, pod.Spec.Containers[0].Name), 1)

	t.Log("with no engine, it is read with the user's own rights")
	awaitWhyOfCluster(e, nil, lastWords, "--no-engine")
	awaitWhyOfCluster(e, nil, "You may not read the logs", "--no-engine", "--kubeconfig", observer(e, "no-logs", "Role").Kubeconfig)

	cure()
	e.Kubectl("delete", "pod", pod.Name)
	e.AwaitReplaced(pod.Name, pod.UID)
	e.AwaitRunning(harness.MySQL)
	var logs explain.Logs
	e.Must(e.Engine.Get(t.Context(), "/api/v1/logs?cluster=orders&namespace="+e.Namespace, &logs))
	if len(logs.Items) != 1 || logs.Items[0].Object != "Pod/"+pod.Name || !logs.Items[0].PodGone || logs.Note != "" {
		t.Fatalf("once the pod is gone: %+v", logs)
	}
	t.Log("it is not put down to what the next pod meets")
	e.Eventually("a later second than the crash's", func() error {
		if time.Since(logs.Items[0].Time) < time.Second {
			return errors.New("not yet")
		}
		return nil
	})
	cure = e.Fault(node.Fault{Kind: node.NeverReady, Name: pod.Name})
	if out := awaitWhyOfCluster(e, nil, "Pod/"+pod.Name+": NotReady"); strings.Contains(out, lastWords) {
		t.Errorf("why says:\n%s", out)
	}
	cure()
	equal(t, "a report shows it", strings.Contains(e.Opslog("report", "cluster/orders"), lastWords), false)
	if report := e.Opslog("report", "cluster/orders", "--logs"); !strings.Contains(report, lastWords) ||
		!strings.Contains(report, "of an earlier `Pod/"+pod.Name+"`") {
		t.Errorf("a report with --logs says:\n%s", report)
	}

	t.Log("no record and no file holds it, and so no archive, backup, bundle or hub")
	for seq := e.Head(); seq > before; seq-- {
		var r json.RawMessage
		if e.Must(e.Engine.Get(t.Context(), fmt.Sprint("/api/v1/records/", seq), &r)); bytes.Contains(r, []byte(lastWords)) {
			t.Errorf("record %d has it", seq)
		}
	}
	e.Must(filepath.WalkDir(e.Data, func(path string, _ fs.DirEntry, _ error) error {
		// The engine may remove a file meanwhile.
		if content, _ := os.ReadFile(path); bytes.Contains(content, []byte(lastWords)) {
			t.Errorf("%s has it", path)
		}
		return nil
	}))
}

func TestOnlyThoseWhoMayReadALogSeeItsTail(t *testing.T) {
	e := harness.Serial(t)
	e.Create(harness.MySQL)
	_, cure := crash(e)
	defer cure()
	tokens := map[string]string{}
	for user, pod := range map[string]string{"none": "", "this-pod": harness.MySQL.Pod(0), "other-pod": "other"} {
		if tokens[user] = tokenOf(e, user, "rolebinding"); pod != "" {
			e.Kubectl("create", "role", user, "--verb", "get", "--resource", "pods/log", "--resource-name", pod)
			e.Kubectl("create", "rolebinding", user, "--role", user, "--serviceaccount", e.Namespace+":"+user)
		}
	}
	tokens["all-ops"] = tokenOf(e, "all-ops", "clusterrolebinding")
	g := guard(e)
	login := func(user string) []string {
		return []string{"OPSLOG_TOKEN=" + tokens[user], "OPSLOG_SERVER=" + g.url, "OPSLOG_SERVER_CA=" + g.caFile}
	}
	awaitWhyOfCluster(e, login("this-pod"), lastWords)
	for _, user := range []string{"none", "other-pod", "all-ops"} {
		why := awaitWhyOfCluster(e, login(user), "you may not get pods/log")
		report := e.Run(login(user), harness.Binary(t), "report", "cluster/orders", "-n", e.Namespace, "--logs").Output()
		if strings.Contains(why+report, lastWords) || !strings.Contains(why, "CrashLoop") || !strings.Contains(report, "CrashLoop") {
			t.Errorf("%s is told:\n%s\n%s", user, why, report)
		}
	}
}

func TestAnEngineThatMayNotReadLogsSaysSoAndAReportStatesWhenItWasDown(t *testing.T) {
	e := harness.Serial(t)
	began := time.Now()
	e.Create(harness.MySQL)
	_, cure := crash(e)
	defer cure()
	awaitWhyOfCluster(e, nil, lastWords)
	e.StopEngine()

	user := observer(e, "engine-without-logs", "ClusterRole")
	equal(t, "doctor", doctor(e, "--mode", "observe", "--kubeconfig", user.Kubeconfig).says("pods' logs"), "warn")
	e.StartEngine("--mode", "observe", "--kubeconfig", user.Kubeconfig)
	if out := awaitWhyOfCluster(e, nil, "The engine may not read the logs"); !strings.Contains(out, "CrashLoop") {
		t.Errorf("why says:\n%s", out)
	}
	e.StopEngine()
	e.StartEngine("--keep-logs", "0")
	defer e.StopEngine()
	awaitWhyOfCluster(e, nil, "keeps no logs")

	var r postmortem.Report
	e.Must(json.Unmarshal([]byte(e.Opslog("report", "cluster/orders", "-o", "json")), &r))
	s := r.Components[0].Seconds
	counted := s.Serving + s.Degraded + s.Down + s.Starting + s.Unwatched
	// The period begins on a whole second, and so may touch a restart of the test before this one.
	gaps := slices.DeleteFunc(slices.Clone(r.Unwatched), func(gap postmortem.Gap) bool { return gap.Since.Before(began) })
	if len(gaps) != 2 || s.Unwatched == 0 || s.Down == 0 || counted > r.Until.Sub(r.Since).Seconds()+0.01 {
		t.Errorf("%+v in %+v", *s, r)
	}
}
