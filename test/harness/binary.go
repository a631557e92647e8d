package harness

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// Binary returns the opslog under test: OPSLOG_BIN, or else a build of the checkout.
func Binary(t *testing.T) string {
	t.Helper()
	if named := os.Getenv("OPSLOG_BIN"); named != "" {
		// A relative path would be taken from the test's folder, not the user's.
		if _, err := os.Stat(named); err != nil || !filepath.IsAbs(named) {
			t.Fatalf("OPSLOG_BIN=%s is not the absolute path of a file", named)
		}
		return named
	}
	return Built(t, "opslog")
}

// Built returns a program of cmd/, built from the checkout. make test builds
// them once for all packages, and names their folder in OPSLOG_PROGRAMS.
func Built(t *testing.T, name string) string {
	t.Helper()
	if folder := os.Getenv("OPSLOG_PROGRAMS"); folder != "" {
		path := filepath.Join(folder, name)
		if _, err := os.Stat(path); err != nil {
			t.Fatal(err)
		}
		return path
	}
	if err := build(); err != nil {
		t.Fatal(err)
	}
	return filepath.Join(scratch, name)
}

var build = sync.OnceValue(func() error {
	root, err := checkout()
	if err != nil {
		return err
	}
	cmd := exec.Command("go", "build", "-o", scratch+string(filepath.Separator), "./cmd/...")
	cmd.Dir = root
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return dependOnSources(root)
})

// dependOnSources lists every folder of the checkout. go test then knows that a
// cached result depends on the files there, which it cannot see through go build.
func dependOnSources(root string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && path != root && entry.IsDir() && strings.HasPrefix(entry.Name(), ".") {
			return filepath.SkipDir
		}
		return nil // a file that vanished meanwhile is no source
	})
}

var checkout = sync.OnceValues(func() (string, error) {
	out, err := exec.Command("go", "env", "GOMOD").Output()
	return filepath.Dir(strings.TrimSpace(string(out))), err
})

// Shared returns the path of outside data, which lives in a folder "shared"
// beside the checkout, and skips the test if it is not there.
func Shared(t *testing.T, elem ...string) string {
	t.Helper()
	root, err := checkout()
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(append([]string{root, "..", "shared"}, elem...)...)
	if _, err := os.Stat(path); err != nil {
		t.Skipf("outside data is absent: %v", err)
	}
	return path
}
