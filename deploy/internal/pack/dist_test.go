package main

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/opslog/opslog/test/sandbox"
)

func sha256Of(t *testing.T, elem ...string) string {
	return fmt.Sprintf("%x", sha256.Sum256(must(os.ReadFile(filepath.Join(elem...)))(t)))
}

func TestTheFullArchiveHasEveryProgram(t *testing.T) {
	r, _ := standIn(t, "v1.2.3")
	check(t, r.dist(linuxAMD64, nil, ""))
	const folder = "opslog-v1.2.3-linux-amd64"
	files := unpack(t, filepath.Join(r.out, folder+".tar.gz"))
	for _, main := range must(filepath.Glob("../../../cmd/*/main.go"))(t) {
		if program := filepath.Base(filepath.Dir(main)); files[folder+"/"+program].mode != 0o755 {
			t.Errorf("%s is not there to run", program)
		}
	}
	for _, name := range []string{"README.md", "docs/tutorial.md", "deploy/chart/templates/_helpers.tpl", "deploy/definitions/etcd.yaml"} {
		if len(files[folder+"/"+name].content) == 0 {
			t.Errorf("%s is missing", name)
		}
	}
	var want string
	for _, name := range []string{"opslog-1.2.3.tgz", folder + ".tar.gz"} {
		want += sha256Of(t, r.out, name) + "  " + name + "\n"
	}
	if got := string(must(os.ReadFile(filepath.Join(r.out, "SHA256SUMS")))(t)); got != want {
		t.Errorf("SHA256SUMS has\n%swant\n%s", got, want)
	}
}

func TestTheKrewManifestLeadsToEachPlatformsPlugin(t *testing.T) {
	r, _ := standIn(t, "v1.2.3")
	const address = "https://downloads.example/v1.2.3/"
	check(t, r.plugins(pluginPlatforms, address))
	var manifest struct {
		Spec struct {
			Version   string
			Platforms []struct {
				URI, SHA256, Bin string
				Selector         struct{ MatchLabels struct{ OS, Arch string } }
			}
		}
	}
	folder := filepath.Join(r.out, pluginFolder)
	check(t, yaml.Unmarshal(must(os.ReadFile(filepath.Join(folder, "opslog.yaml")))(t), &manifest))
	if manifest.Spec.Version != "v1.2.3" || len(manifest.Spec.Platforms) != 6 {
		t.Fatalf("the manifest has %+v", manifest.Spec)
	}
	for _, download := range manifest.Spec.Platforms {
		name, labels := strings.TrimPrefix(download.URI, address), download.Selector.MatchLabels
		if sum := sha256Of(t, folder, name); sum != download.SHA256 {
			t.Errorf("%s has the checksum %s, not %s", name, sum, download.SHA256)
		}
		program := unpack(t, filepath.Join(folder, name))[download.Bin]
		if string(program.content) != "kubectl-opslog for "+labels.OS+"/"+labels.Arch || program.mode != 0o755 {
			t.Errorf("%v gets %q, with mode %o", labels, program.content, program.mode)
		}
		if strings.HasSuffix(download.Bin, ".exe") != (labels.OS == "windows") {
			t.Errorf("%v runs %s", labels, download.Bin)
		}
	}
}

func TestHelmTakesTheChartsPackage(t *testing.T) {
	helm := sandbox.Helm(t)
	// A commit's hash that reads as an octal number is the hardest version.
	r, _ := standIn(t, "0767343")
	check(t, r.dist(linuxAMD64, nil, ""))
	chart := filepath.Join(r.out, "opslog-0.0.0-build-0767343.tgz")
	for line, want := range map[string]string{
		"show chart":                            `appVersion: "0767343"`,
		"lint --strict --kube-version 1.34.0":   "0 chart(s) failed",
		"template opslog --kube-version 1.34.0": `image: "` + defaultRepository + `:0767343"`,
	} {
		out, err := exec.CommandContext(t.Context(), helm, append(strings.Fields(line), chart)...).CombinedOutput()
		if err != nil || !strings.Contains(string(out), want) {
			t.Errorf("helm %s: %v, and no %q in\n%s", line, err, want, out)
		}
	}
}
