package sandbox

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// Unpacked returns a folder with the files of Debian packages, and not those of their dependencies.
// They are unpacked in the user's cache on first use, and nothing is installed.
func Unpacked(ctx context.Context, logf func(string, ...any), packages ...string) (string, error) {
	root, err := cached(ctx, fmt.Sprintf("debian-%s-%d", packages[0], len(packages)), logf, func(prefix string) (string, error) {
		if err := os.Mkdir(prefix, 0o755); err != nil {
			return "", err
		}
		const script = `apt-get download -qq "$@"; for package in *.deb; do dpkg -x "$package" root; done; rm *.deb`
		cmd := exec.CommandContext(ctx, "sh", append([]string{"-ec", script, "sh"}, packages...)...)
		cmd.Dir = prefix
		_, err := output(cmd)
		return filepath.Join(prefix, "root"), err
	})
	if err != nil {
		return "", fmt.Errorf("unpack %s (apt-get update may help): %w", packages[0], err)
	}
	return filepath.EvalSymlinks(root)
}
