package chart

import (
	"os/exec"
	"strings"
	"testing"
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

		"+replicas=2,bus.secretName=b,bus.syncsAlways=true,keys.secretName=k": "--digest-key=",
	} {
		values, valid := strings.CutPrefix(values, "+")
		out, err := exec.CommandContext(t.Context(), helmProgram(t), "template", "opslog", chartFolder(t), "--kube-version", "1.34.0", "--set", values).CombinedOutput()
		if valid != (err == nil) || !strings.Contains(string(out), want) {
			t.Errorf("%s: want %q, got %v\n%s", values, want, err, out)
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
