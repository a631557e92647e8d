// Package chart installs the Helm chart on a real API server. With no kubelet
// at hand, it runs each pod's command as a process, under the pod's account.
package chart

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
)

func TestMain(m *testing.M) { harness.Main(m) }

func chartFolder(t *testing.T) string {
	folder, err := filepath.Abs("../../deploy/chart")
	if err != nil {
		t.Fatal(err)
	}
	return folder
}

// A release is named opslog, in a namespace that admits only restricted pods, within a LimitRange and a quota.
type release struct {
	*harness.Env
	// volume outlives the release, as its claim would.
	volume string
	// ip, if set, is the pod's address. Otherwise its ports are on loopback.
	ip string
}

func newRelease(e *harness.Env) release {
	r := release{Env: e.Sub(e.T), volume: e.T.TempDir()}
	r.Kubectl("label", "namespace", r.Namespace, "pod-security.kubernetes.io/enforce=restricted")
	r.Put(`{apiVersion: v1, kind: LimitRange, metadata: {name: bounds},
		spec: {limits: [{type: Pod, min: {cpu: 50m, memory: 64Mi}, max: {cpu: "4", memory: 4Gi}}]}}`)
	// No controller fills in the quota's status, and admission reads only that.
	r.Kubectl("create", "quota", "compute", "--hard=requests.cpu=4,requests.memory=8Gi,limits.cpu=8,limits.memory=8Gi")
	r.Kubectl("patch", "quota", "compute", "--subresource=status", "--type=merge", "-p", `{"status": {
		"hard": {"requests.cpu": "4", "requests.memory": "8Gi", "limits.cpu": "8", "limits.memory": "8Gi"},
		"used": {"requests.cpu": "0", "requests.memory": "0", "limits.cpu": "0", "limits.memory": "0"}}}`)
	return r
}

func (r release) helm(args ...string) *exec.Cmd {
	cmd := r.Command(r.T.Context(), sandbox.Helm(r.T), append(args, "--kubeconfig", r.Kubeconfig, "--namespace", r.Namespace)...)
	cmd.Env = append(cmd.Env, "HOME="+r.Dir)
	return cmd
}

// install returns what Helm printed.
func (r release) install(values ...string) string {
	r.T.Helper()
	args := []string{"upgrade", "--install", "opslog", chartFolder(r.T)}
	for _, value := range values {
		args = append(args, "--set", value)
	}
	out, err := r.helm(args...).CombinedOutput()
	if err != nil {
		r.T.Fatalf("helm %v: %v\n%s", args, err, out)
	}
	return string(out)
}

// uninstall ends the engine as a kubelet would, and plays the Job controller if the chart has a Job.
func (r release) uninstall(engine *process, withJob bool) {
	r.T.Helper()
	var out bytes.Buffer
	helm := r.helm("uninstall", "opslog", "--wait=hookOnly")
	helm.Stdout, helm.Stderr = &out, &out
	r.Must(helm.Start())
	r.Eventually("the StatefulSet to go", func() error {
		if err := r.Get("opslog", &appsv1.StatefulSet{}); err == nil || client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("reading it gives %w", err)
		}
		return nil
	})
	engine.stop()
	if withJob {
		job := &batchv1.Job{}
		r.Eventually("the Job", func() error { return r.Get("opslog-uninstall", job) })
		r.Eventually("the Job to succeed", func() error {
			if out, err := r.command(job.Spec.Template).CombinedOutput(); err != nil {
				return fmt.Errorf("%w: %s", err, out)
			}
			return nil
		})
		now := metav1.NewTime(time.Now())
		job.Status = batchv1.JobStatus{StartTime: &now, CompletionTime: &now, Succeeded: 1, Conditions: []batchv1.JobCondition{
			{Type: batchv1.JobSuccessCriteriaMet, Status: corev1.ConditionTrue}, {Type: batchv1.JobComplete, Status: corev1.ConditionTrue},
		}}
		r.Must(r.Client.Status().Update(r.T.Context(), job))
	}
	if err := helm.Wait(); err != nil {
		r.T.Fatalf("helm uninstall: %v\n%s", err, &out)
	}
	left := r.Kubectl("get", "-A", "-o", "name", "mutatingwebhookconfigurations,validatingwebhookconfigurations,"+
		"validatingadmissionpolicies,validatingadmissionpolicybindings,"+
		"clusterroles,clusterrolebindings,roles,rolebindings,serviceaccounts,services,statefulsets")
	for name := range strings.Lines(left) {
		if strings.Contains(name, "opslog") {
			r.T.Errorf("the uninstall left %s", name)
		}
	}
	r.Must(r.Get("opslog-tls", &corev1.Secret{}))
}

var anyAddress = regexp.MustCompile(`^(--[a-z-]*listen)=(:\d+)$`)

// command is what a pod would run, with its mounts as folders and its ports on loopback.
func (r release) command(template corev1.PodTemplateSpec) *exec.Cmd {
	r.T.Helper()
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: r.Namespace, Name: "admitted"}, Spec: *template.Spec.DeepCopy()}
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: "data"})
	r.Must(r.Client.Create(r.T.Context(), pod, client.DryRunAll))

	container, folders := template.Spec.Containers[0], map[string]string{"data": r.volume}
	for _, volume := range template.Spec.Volumes {
		secret := &corev1.Secret{}
		r.Must(r.Get(volume.Secret.SecretName, secret))
		folders[volume.Name] = r.T.TempDir()
		for name, content := range secret.Data {
			r.Must(os.WriteFile(filepath.Join(folders[volume.Name], name), content, 0o440))
		}
	}
	var args []string
	for _, arg := range container.Args {
		for _, mount := range container.VolumeMounts {
			arg = strings.Replace(arg, "="+mount.MountPath, "="+folders[mount.Name], 1)
		}
		if r.ip != "" {
			args = append(args, anyAddress.ReplaceAllString(arg, "$1="+r.ip+"$2"))
			continue
		}
		if strings.HasPrefix(arg, "--listen=") {
			args = append(args, "--require-login")
		}
		args = append(args, anyAddress.ReplaceAllString(arg, "$1=127.0.0.1:0"))
	}
	kubeconfig := r.kubeconfigOf(&api.AuthInfo{Token: r.token(template.Spec.ServiceAccountName)})
	cmd := r.Command(context.Background(), harness.Binary(r.T), args...)
	cmd.Env = append(cmd.Env, "KUBECONFIG="+kubeconfig, "HOME=/nonexistent")
	cmd.Env = append(cmd.Env, environment(container)...)
	return cmd
}

// environment works out a container's variables as the kubelet does.
func environment(container corev1.Container) (variables []string) {
	var references []string
	for _, variable := range container.Env {
		value := strings.NewReplacer(references...).Replace(variable.Value)
		if from := variable.ValueFrom; from != nil && from.ResourceFieldRef != nil {
			limit := container.Resources.Limits[corev1.ResourceName(strings.TrimPrefix(from.ResourceFieldRef.Resource, "limits."))]
			value = fmt.Sprint(limit.Value() / from.ResourceFieldRef.Divisor.Value())
		}
		references = append(references, "$("+variable.Name+")", value)
		variables = append(variables, variable.Name+"="+value)
	}
	return variables
}

func (r release) token(account string) string {
	return strings.TrimSpace(r.Kubectl("create", "token", account))
}

type process struct {
	release
	cmd       *exec.Cmd
	logFile   string
	container corev1.Container
}

// start runs the StatefulSet's pod until its probes pass.
func (r release) start() *process {
	r.T.Helper()
	p := r.launch(func(*exec.Cmd) {})
	p.awaitProbes()
	return p
}

// launch starts the StatefulSet's pod, after adjust has seen its command.
func (r release) launch(adjust func(*exec.Cmd)) *process {
	r.T.Helper()
	set := &appsv1.StatefulSet{}
	r.Must(r.Get("opslog", set))
	if policy := set.Spec.PersistentVolumeClaimRetentionPolicy; policy.WhenDeleted != "Retain" || policy.WhenScaled != "Retain" {
		r.T.Errorf("the log's claim is not retained: %+v", policy)
	}
	log, err := os.CreateTemp(r.Dir, "pod-*.log")
	r.Must(err)
	defer log.Close()
	p := &process{release: r, cmd: r.command(set.Spec.Template), logFile: log.Name(), container: set.Spec.Template.Spec.Containers[0]}
	p.cmd.Stdout, p.cmd.Stderr = log, log
	adjust(p.cmd)
	r.Must(p.cmd.Start())
	r.T.Cleanup(func() {
		if p.stop(); r.T.Failed() {
			r.T.Logf("the pod's log:\n%s", p.log())
		}
	})
	return p
}

func (p *process) awaitProbes() {
	p.T.Helper()
	container := p.container
	for _, probe := range []*corev1.Probe{container.StartupProbe, container.LivenessProbe, container.ReadinessProbe} {
		if probe == nil {
			continue // An earlier chart has no startup probe.
		}
		p.Eventually(probe.HTTPGet.Path, func() error {
			_, err := p.get(probe.HTTPGet.Path)
			return err
		})
	}
}

func (p *process) log() []byte {
	text, err := os.ReadFile(p.logFile)
	p.Must(err)
	return text
}

// address returns the one that was logged with a message.
func (p *process) address(message string) (address string) {
	p.T.Helper()
	p.Eventually(message, func() error {
		for line := range bytes.Lines(p.log()) {
			var entry struct{ Msg, Address string }
			if json.Unmarshal(line, &entry) == nil && entry.Msg == message {
				address = entry.Address
				return nil
			}
		}
		return errors.New(string(p.log()))
	})
	return address
}

// get asks the port of the metrics and the probes.
func (p *process) get(path string) (string, error) {
	return fetch(p.T.Context(), http.DefaultClient, "http://"+p.address("metrics listening")+path, "")
}

func fetch(ctx context.Context, client *http.Client, url, token string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", response.Status, body)
	}
	return string(body), err
}

func (p *process) awaitMetric(line string) {
	p.T.Helper()
	p.Eventually(line, func() error {
		text, err := p.get("/metrics")
		if err == nil && !strings.Contains(text, "\n"+line) {
			err = errors.New(strings.Join(regexp.MustCompile(`(?m)^opslog_.*`).FindAllString(text, -1), "\n"))
		}
		return err
	})
}

func (p *process) stop() {
	if p.cmd.ProcessState == nil {
		_ = p.cmd.Process.Signal(syscall.SIGTERM)
		if err := p.cmd.Wait(); err != nil {
			p.T.Errorf("the pod's process: %v", err)
		}
	}
}

// answers checks that an engine answered, and not the cluster in its place.
func (r release) answers(got harness.Result, want string, unwanted ...string) {
	r.T.Helper()
	leaks := slices.ContainsFunc(append(unwanted, "with no engine"), func(text string) bool { return strings.Contains(got.Output(), text) })
	if got.Status != 0 || !strings.Contains(got.Output(), want) || leaks {
		r.T.Errorf("want %q and none of %q, got %+v", want, unwanted, got)
	}
}

func (r release) refuses(got harness.Result, want string) {
	r.T.Helper()
	if got.Status == 0 || !strings.Contains(got.Stderr, want) {
		r.T.Errorf("want a refusal with %q, got %+v", want, got)
	}
}

func (r release) kubeconfigOf(user *api.AuthInfo) string {
	config, err := clientcmd.LoadFromFile(r.Kubeconfig)
	r.Must(err)
	config.AuthInfos[config.Contexts[config.CurrentContext].AuthInfo] = user
	path := filepath.Join(r.T.TempDir(), "kubeconfig")
	r.Must(clientcmd.WriteToFile(*config, path))
	return path
}
