package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

const (
	kubernetesVersion = "1.34.3"
	// setup-envtest is not published for every patch release.
	envtestVersion = "1.34.x"
	setupEnvtest   = "sigs.k8s.io/controller-runtime/tools/setup-envtest@v0.25.3"
)

// Assets returns the folder that holds etcd, kube-apiserver and kubectl:
// KUBEBUILDER_ASSETS if set, else an install in the user's cache, made on first use.
func Assets(ctx context.Context, logf func(string, ...any)) (string, error) {
	if dir := os.Getenv("KUBEBUILDER_ASSETS"); dir != "" {
		if err := checkAssets(dir); err != nil {
			return "", fmt.Errorf("KUBEBUILDER_ASSETS: %w", err)
		}
		return filepath.Abs(dir)
	}
	bin, err := cached(ctx, "control-plane-"+kubernetesVersion, logf, func(prefix string) (string, error) {
		bin, err := installControlPlane(ctx, prefix)
		if err == nil {
			err = checkAssets(bin)
		}
		return bin, err
	})
	if err != nil {
		return "", fmt.Errorf("install the control plane (or set KUBEBUILDER_ASSETS): %w", err)
	}
	return bin, nil
}

// Packaged returns the folder with the programs of conda-forge packages, each
// given as NAME=VERSION. They are installed in the user's cache on first use.
func Packaged(ctx context.Context, logf func(string, ...any), packages ...string) (string, error) {
	bin, err := cached(ctx, strings.ReplaceAll(packages[0], "=", "-"), logf, func(prefix string) (string, error) {
		return micromamba(ctx, prefix, packages...)
	})
	if err != nil {
		return "", fmt.Errorf("install %s: %w", packages[0], err)
	}
	return filepath.EvalSymlinks(bin)
}

func cached(ctx context.Context, name string, logf func(string, ...any), install func(prefix string) (bin string, err error)) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	root := filepath.Join(cache, "opslog", fmt.Sprintf("%s-%s-%s", name, runtime.GOOS, runtime.GOARCH))
	if err := os.MkdirAll(root, 0o755); err != nil {
		return "", err
	}
	lock := flock.New(filepath.Join(root, "lock"))
	if _, err := lock.TryLockContext(ctx, 200*time.Millisecond); err != nil {
		return "", fmt.Errorf("wait for another install: %w", err)
	}
	defer func() { _ = lock.Unlock() }()

	// The link is made last, so an interrupted install is never taken for a whole one.
	link := filepath.Join(root, "bin")
	if _, err := os.Stat(link); err == nil {
		return link, nil
	}
	if logf != nil {
		logf("installing %s in %s (once)", name, root)
	}
	prefix := filepath.Join(root, "install")
	if err := errors.Join(os.RemoveAll(link), os.RemoveAll(prefix)); err != nil {
		return "", err
	}
	bin, err := install(prefix)
	if err != nil {
		return "", err
	}
	return link, os.Symlink(bin, link)
}

func installControlPlane(ctx context.Context, prefix string) (bin string, err error) {
	if _, err := exec.LookPath("micromamba"); err == nil {
		return micromamba(ctx, prefix, "kubernetes-server="+kubernetesVersion, "kubernetes-client="+kubernetesVersion, "etcd")
	}
	args := []string{"run", setupEnvtest, "use", envtestVersion, "--bin-dir", prefix, "--print", "path"}
	if mirror := os.Getenv("OPSLOG_ENVTEST_INDEX"); mirror != "" {
		args = append(args, "--index", mirror)
	}
	return output(exec.CommandContext(ctx, "go", args...))
}

func micromamba(ctx context.Context, prefix string, packages ...string) (bin string, err error) {
	args := []string{"create", "--yes", "--quiet", "--prefix", prefix, "--override-channels", "--channel", "conda-forge"}
	_, err = output(exec.CommandContext(ctx, "micromamba", append(args, packages...)...))
	return filepath.Join(prefix, "bin"), err
}

func output(cmd *exec.Cmd) (string, error) {
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, exit.Stderr)
	}
	return string(out), err
}

func checkAssets(dir string) error {
	for _, name := range []string{"etcd", "kube-apiserver", "kubectl"} {
		if _, err := os.Stat(filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return nil
}
