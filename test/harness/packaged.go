package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/gofrs/flock"
)

// Packaged returns a program from PATH, or else from a conda-forge package that
// it installs in the user's cache. With neither to be had, it skips the test.
func Packaged(t *testing.T, program, spec string) string {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	if path, err := exec.LookPath(program); err == nil {
		return path
	}
	if _, err := exec.LookPath("micromamba"); err != nil {
		t.Skipf("neither %s nor micromamba is on PATH", program)
	}
	cache, err := os.UserCacheDir()
	must(err)
	prefix := filepath.Join(cache, "opslog", program)
	must(os.MkdirAll(filepath.Dir(prefix), 0o755))
	lock := flock.New(prefix + ".lock")
	must(lock.Lock())
	defer lock.Close()
	// The mark is made last, so an interrupted install is never taken for a whole one.
	mark := filepath.Join(prefix, spec+".installed")
	if _, err := os.Stat(mark); err != nil {
		must(os.RemoveAll(prefix))
		out, err := exec.CommandContext(t.Context(), "micromamba", "create", "--yes", "--quiet", "--prefix", prefix,
			"--override-channels", "--channel", "conda-forge", "--no-deps", spec).CombinedOutput()
		if err != nil {
			t.Fatalf("install %s: %v\n%s", spec, err, out)
		}
		must(os.WriteFile(mark, nil, 0o644))
	}
	return filepath.Join(prefix, "bin", program)
}
