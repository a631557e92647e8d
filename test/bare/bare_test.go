// Package bare tests what a user gets who has only Go, git and make. A server on loopback stands in for setup-envtest's downloads.
package bare

import (
	"archive/tar"
	"compress/gzip"
	"crypto/sha512"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/opslog/opslog/test/sandbox"
)

var targets = flag.String("targets", "", "the targets of make that TestMake runs")

// programs are Go, git, make, and what any Unix has.
const programs = "go git make sh awk basename cat chmod cp cut date dirname env find grep head ln ls mkdir mkfifo mv printf " +
	"rm sed sleep sort tail touch tr uname wc yes"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func output(t *testing.T, program string, args ...string) string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), program, args...).Output()
	check(t, err)
	return strings.TrimSpace(string(out))
}

// packControlPlane writes an archive in envtest's form, and returns its checksum.
func packControlPlane(t *testing.T, path string) []byte {
	assets, err := sandbox.Assets(t.Context(), t.Logf)
	check(t, err)
	file, err := os.Create(path)
	check(t, err)
	sum := sha512.New()
	compressed, err := gzip.NewWriterLevel(io.MultiWriter(file, sum), gzip.NoCompression)
	check(t, err)
	archive := tar.NewWriter(compressed)
	for _, name := range []string{"etcd", "kube-apiserver", "kubectl"} {
		program, err := os.ReadFile(filepath.Join(assets, name))
		check(t, err)
		check(t, archive.WriteHeader(&tar.Header{Name: "controller-tools/envtest/" + name, Mode: 0o755, Size: int64(len(program))}))
		_, err = archive.Write(program)
		check(t, err)
	}
	check(t, errors.Join(archive.Close(), compressed.Close(), file.Close()))
	return sum.Sum(nil)
}

// serveIndex offers the control plane as Kubernetes 1.34, between two releases that cannot be fetched. It returns the archive's path.
func serveIndex(t *testing.T) (archive string) {
	folder := t.TempDir()
	server := httptest.NewServer(http.FileServer(http.Dir(folder)))
	t.Cleanup(server.Close)
	name := func(version string) string {
		return fmt.Sprintf("envtest-%s-%s-%s.tar.gz", version, runtime.GOOS, runtime.GOARCH)
	}
	archive = filepath.Join(folder, name("v1.34.1"))
	sum, index := packControlPlane(t, archive), []byte("releases:\n")
	for _, version := range []string{"v1.33.0", "v1.34.1", "v1.35.0"} {
		index = fmt.Appendf(index, "  %s:\n    %s:\n      hash: %x\n      selfLink: %s/%[2]s\n", version, name(version), sum, server.URL)
	}
	check(t, os.WriteFile(filepath.Join(folder, "envtest-releases.yaml"), index, 0o600))
	t.Setenv("OPSLOG_ENVTEST_INDEX", server.URL+"/envtest-releases.yaml")
	return archive
}

// becomeBare leaves this process few programs and an empty cache, but for Go's own.
func becomeBare(t *testing.T) {
	for _, name := range []string{"GOCACHE", "GOMODCACHE", "GOENV"} {
		t.Setenv(name, output(t, "go", "env", name))
	}
	bin := t.TempDir()
	for program := range strings.FieldsSeq(programs) {
		path, err := exec.LookPath(program)
		check(t, err)
		check(t, os.Symlink(path, filepath.Join(bin, program)))
	}
	t.Setenv("PATH", bin)
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	for _, name := range []string{"KUBEBUILDER_ASSETS", "OPSLOG_BROWSER", "OPSLOG_PROGRAMS", "CGO_ENABLED", "MAKEFLAGS"} {
		t.Setenv(name, "")
		check(t, os.Unsetenv(name))
	}
}

func TestSetupEnvtestInstallsAControlPlaneThatRuns(t *testing.T) {
	if testing.Short() {
		t.Skip("long: make test-all runs it")
	}
	archive := serveIndex(t)
	becomeBare(t)

	check(t, os.Rename(archive, archive+".whole"))
	check(t, os.WriteFile(archive, []byte("a broken download"), 0o600))
	if _, err := sandbox.Assets(t.Context(), t.Logf); err == nil || !strings.Contains(err.Error(), "checksum mismatch") {
		t.Fatalf("with a broken download: %v", err)
	}
	check(t, os.Rename(archive+".whole", archive))

	box := sandbox.StartT(t)
	kubectl, err := filepath.EvalSymlinks(box.Kubectl)
	check(t, err)
	if !strings.Contains(kubectl, "/k8s/1.34.1-") {
		t.Errorf("%s is not what setup-envtest installed", kubectl)
	}
	out, err := box.Command(t.Context(), box.Kubectl, "get", "componentdefinitions").CombinedOutput()
	if err != nil || !strings.Contains(string(out), "etcd") {
		t.Errorf("kubectl: %v\n%s", err, out)
	}

	// Once is enough.
	check(t, os.Remove(archive))
	_, err = sandbox.Assets(t.Context(), t.Logf)
	check(t, err)
}

// TestMake runs make in a clone of the last commit, which has nothing beside it.
func TestMake(t *testing.T) {
	if *targets == "" {
		t.Skip("make test-bare runs it")
	}
	clone := filepath.Join(t.TempDir(), "opslog")
	output(t, "git", "clone", "--quiet", "../..", clone)
	serveIndex(t)
	becomeBare(t)
	cmd := exec.CommandContext(t.Context(), "make", strings.Fields(*targets)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = clone, os.Stdout, os.Stderr
	check(t, cmd.Run())
}
