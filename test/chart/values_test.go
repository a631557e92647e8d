package chart

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/opslog/opslog/test/sandbox"
)

func TestValues(t *testing.T) {
	for values, want := range map[string]string{
		"mode=Standalone":                            "must be one of",
		"replica=2":                                  "not allowed",
		"webhook.enable=true":                        "enable",
		"installCRDs=true":                           "needs mode standalone",
		"replicas=2":                                 "set bus.secretName and keys.secretName",
		"webhook.enabled=true":                       "set either webhook.clientCA or webhook.anyClient",
		"hub.url=hub.example":                        "set both hub.url and hub.secretName",
		"role=hub,webhook.enabled=true":              "belongs to a site",
		"+monitoring.enabled=true":                   "alert: OpslogSiteSilent",
		"+webhook.enabled=true,webhook.clientCA=PEM": "--webhook-client-ca=",
		"bus.secretName=b":                           "set bus.monitors",
		"+bus.secretName=b,bus.monitors={n:8222}":    "--bus-monitor=n:8222",
		"runAs=0":                                    "runAs",
		"+runAs=1000680000":                          "fsGroup: 1000680000",
		"+role=hub":                                  `"limits":{"cpu":"2","memory":"2Gi"}`,
		"+resources.requests.memory=4Gi":             `{"limits":{"cpu":"2"},"requests":{"cpu":"100m","memory":"4Gi"}}`,
		"+resources.limits.memory=4Gi":               `{"limits":{"cpu":"2","memory":"4Gi"},"requests":{"cpu":"100m","memory":"256Mi"}}`,
		"+podLabels.team=db":                         `"app.kubernetes.io/name":"opslog","team":"db"}`,
		"+podAnnotations.a=b":                        `{"a":"b","kubectl.kubernetes.io/default-container":"opslog"}`,
		"+mode=operate,podAnnotations.linkerd\\.io/inject=enabled": `"linkerd.io/inject":"disabled"`,
		"+image.pullSecrets[0].name=login":                         `imagePullSecrets: [{"name":"login"}]`,

		"+mode=standalone,image.pullPolicy=Never":                                  "--agent-pull-policy=Never",
		"+mode=standalone,image.pullSecrets[0].name=a,image.pullSecrets[1].name=b": `"--pull-secrets=a,b"`,
		"+mode=standalone,image.pullSecrets[0].name=a,databases.pullSecrets={c}":   `"--pull-secrets=c"`,
		"+mode=standalone,databases.registry=registry.example/db":                  `"--registry=registry.example/db"`,
		"+mode=standalone,runAs=assigned":                                          "--assigned-uids",

		"+logs.keep=1h":                               "--keep-logs=1h",
		"+logs.enabled=true":                          "pods/log",
		"+logs.enabled=false":                         "--keep-logs=0s",
		"+namespaces={shop},logs.managerNamespace=kb": `-manager-logs, namespace: "kb"}`,

		"+notify.secretName=hooks":                                  "--notify-file=/etc/opslog/notify/url",
		"+role=hub,notify.secretName=hooks":                         `{name: notify, secret: {secretName: "hooks"`,
		"+notify.secretName=hooks,notify.pageURL=https://a.example": `"--page-url=https://a.example"`,
		"notify.url=https://a.example":                              "url",
		"notify.secretName=https://a.example":                       "secretName",
		"extraArgs={--notify=https://a.example}":                    "set notify.secretName",

		"+replicas=2,bus.secretName=b,bus.syncsAlways=true,keys.secretName=k": "--digest-key=",
	} {
		values, valid := strings.CutPrefix(values, "+")
		out, err := exec.CommandContext(t.Context(), sandbox.Helm(t), "template", "opslog", chartFolder(t), "--kube-version", "1.34.0", "--set", values).CombinedOutput()
		if valid != (err == nil) || !strings.Contains(string(out), want) {
			t.Errorf("%s: want %q, got %v\n%s", values, want, err, out)
		}
	}
}

func TestWhatDependsOnTheCluster(t *testing.T) {
	for _, c := range []struct{ flags, want, unwanted string }{
		{"--kube-version 1.34.0 --set mode=standalone", "fsGroup: 65532", "--assigned-uids"},
		{"--kube-version 1.34.0 --api-versions security.openshift.io/v1 --set mode=standalone", "runAsNonRoot: true", "65532"},
		{"--kube-version 1.34.0 --set runAs=assigned", "runAsNonRoot: true", "runAsUser"},
		{"--kube-version 1.34.0 --set login.groups=null", "login=off", "services/proxy"},
		{"--kube-version 1.34.0 --set logs.enabled=false", "--keep-logs=0s", "pods/log"},
		{"--kube-version 1.34.0 --set logs=null,notify=null", "--mode=", "--keep-logs"},
		{"--kube-version 1.34.0 --set mode=operate", "--install-opsrollout-crd", "clusters.apps.kubeblocks.io"},
		{"--kube-version 1.34.0 --set mode=operate,installOpsRolloutCRD=null", "opsrollouts.opslog.io", "--install-crds"},
		{"--kube-version 1.34.0 --set mode=operate,installOpsRolloutCRD=false", "--mode=operate", "customresourcedefinitions"},
		{"--kube-version 1.34.0", "--mode=observe", "customresourcedefinitions"},
		{"--kube-version 1.29.4-eks-1", "login=unsupported", "ValidatingAdmissionPolicy"},
	} {
		args := append([]string{"template", "opslog", chartFolder(t)}, strings.Fields(c.flags)...)
		out, err := exec.CommandContext(t.Context(), sandbox.Helm(t), args...).CombinedOutput()
		if err != nil || !strings.Contains(string(out), c.want) || strings.Contains(string(out), c.unwanted) {
			t.Errorf("%+v: %v\n%s", c, err, out)
		}
	}
}

func TestTheNotesWarnOfGoogleAccounts(t *testing.T) {
	// helm template prints no notes, so a copy of the chart puts them in a manifest.
	chart := t.TempDir()
	const manifest = `{apiVersion: v1, kind: ConfigMap, data: {notes: {{ include "opslog/templates/NOTES.txt" . | toJson }} }}`
	err := errors.Join(os.CopyFS(chart, os.DirFS(chartFolder(t))), os.WriteFile(chart+"/templates/notes.yaml", []byte(manifest), 0o600))
	if err != nil {
		t.Fatal(err)
	}
	for flags, want := range map[string]bool{"1.34.1-gke.1": true, "1.34.1-gke.1 --set login.groups={sre}": false, "1.34.1": false} {
		args := append([]string{"template", "opslog", chart, "--kube-version"}, strings.Fields(flags)...)
		out, err := exec.CommandContext(t.Context(), sandbox.Helm(t), args...).CombinedOutput()
		if err != nil || strings.Contains(string(out), "any Google account") != want {
			t.Errorf("%s: %v\n%s", flags, err, out)
		}
	}
}

func TestAlerts(t *testing.T) {
	if _, err := exec.LookPath("promtool"); err != nil {
		t.Skip("promtool is not on PATH")
	}
	if out, err := exec.CommandContext(t.Context(), "promtool", "test", "rules", "testdata/alerts.yaml").CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}
