package deploy_test

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/deploy"
)

// A BusyBox that prefers its applets answers "command -v sh" with "sh", which is no path.
func TestEtcdToolsAreCopiedByPath(t *testing.T) {
	t.Run("functions for applets", func(t *testing.T) {
		// Any shell answers so for a function.
		checkEtcdTools(t, "/bin", "sh() { :; }; sleep() { :; }; mv() { :; }; rm() { :; }\n")
	})
	t.Run("BusyBox", func(t *testing.T) {
		busybox, err := exec.LookPath("busybox")
		if err != nil {
			t.Skip("there is no busybox on the PATH")
		}
		bin := t.TempDir()
		for _, applet := range []string{"sh", "cp", "sleep", "mv", "rm"} {
			if err := os.Symlink(busybox, filepath.Join(bin, applet)); err != nil {
				t.Fatal(err)
			}
		}
		checkEtcdTools(t, bin, "")
	})
}

// checkEtcdTools runs the init container with the folder bin for /bin, and then what it has copied, with nothing else on the PATH.
func checkEtcdTools(t *testing.T, bin, prelude string) {
	manifest, err := fs.ReadFile(deploy.Definitions, "etcd.yaml")
	if err != nil {
		t.Fatal(err)
	}
	var definition appsv1.ComponentDefinition
	if err := yaml.Unmarshal(manifest, &definition); err != nil {
		t.Fatal(err)
	}
	tools := t.TempDir()
	paths := strings.NewReplacer("/bin/", bin+"/", "/tools", tools)
	run := func(path string, command ...string) string {
		t.Helper()
		var words []string
		for _, word := range command {
			words = append(words, paths.Replace(word))
		}
		cmd := exec.CommandContext(t.Context(), words[0], words[1:]...)
		cmd.Dir, cmd.Env = t.TempDir(), []string{"PATH=" + path, "POD_NAME=e-0", "MEMBERS=e-0.e-headless.ns"}
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v: %s", words[0], err, out)
		}
		return string(out)
	}

	install := definition.Spec.Runtime.InitContainers[0].Command
	install[2] = prelude + install[2]
	run(bin, install...)
	// A link would lead nowhere in the etcd image.
	for _, name := range []string{"sh", "sleep", "mv", "rm"} {
		if info, err := os.Lstat(filepath.Join(tools, name)); err != nil || !info.Mode().IsRegular() {
			t.Fatalf("%s is not a copy (%v)", name, err)
		}
	}
	run(tools, "/tools/sh", "-ec", ": >a; sleep 0; mv a b; rm b; : >a; /tools/sleep 0; /tools/mv a b; /tools/rm b")

	image := t.TempDir()
	etcdctl := "#!" + tools + `/sh
printf '"%s" : %s\n' MemberID 7 Leader 7 IsLearner false`
	if err := os.WriteFile(filepath.Join(image, "etcdctl"), []byte(etcdctl), 0o700); err != nil { //nolint:gosec // It is a program.
		t.Fatal(err)
	}
	if role := run(image, definition.Spec.LifecycleActions.RoleProbe.Exec.Command...); role != "leader\n" {
		t.Errorf("the role probe says %q", role)
	}
}
