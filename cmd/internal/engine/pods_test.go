package engine

import (
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func TestPodOptionsAreChecked(t *testing.T) {
	for args, refusal := range map[string]string{
		"--registry=mirror.example":                  "",
		"--registry=mirror:5000/team/all/":           "",
		"--registry=localhost/a":                     "",
		"--registry=mirror/team":                     "--registry",
		"--registry=https://mirror.example":          "--registry",
		"--registry=me:secret@mirror.example":        "--registry",
		"--registry=mirror.example/team:1":           "--registry",
		"--pull-secrets=a,b.c":                       "",
		"--pull-secrets=a,,b":                        "--pull-secrets",
		"--pull-secrets=other/a":                     "--pull-secrets",
		"--agent-pull-policy=Never":                  "",
		"--agent-pull-policy=Always":                 "needs --agent-image",
		"--agent-image=a --agent-pull-policy=Always": "",
		"--agent-image=a --agent-pull-policy=always": "IfNotPresent",
		"--agent-image=https://mirror.example/a":     "--agent-image",
	} {
		var options PodOptions
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		options.AddFlags(flags)
		if err := flags.Parse(strings.Fields(args)); err != nil {
			t.Fatal(err)
		}
		err := options.Check()
		if refused := err != nil; refused != (refusal != "") || refused && !strings.Contains(err.Error(), refusal) {
			t.Errorf("%s: got %v, want %q", args, err, refusal)
		}
	}
}
