package process

import (
	"context"
	"fmt"
	"os/exec"
	"path"
	"path/filepath"
	"strings"

	"github.com/opslog/opslog/test/sandbox"
)

// packages lists the installs that stand in for each database's image, whatever its tag.
var packages = map[string]struct {
	image    string
	installs [][]string
}{
	"etcd":    {"etcd", [][]string{sandbox.EtcdPackages}},
	"mongodb": {"mongo", [][]string{sandbox.MongoDBPackages, sandbox.MongoShellPackages}},
	"mysql":   {"mysql", [][]string{sandbox.MySQLPackages}},
}

// Programs is what a node has in place of a container runtime and images.
type Programs struct {
	bubblewrap string
	// images gives the folders that come first on an image's PATH. The host's /usr is the rest of it.
	images map[string][]string
}

// Install installs the programs of some databases, and checks that this
// machine can run them. Agent is the path of opslog-agent.
func Install(ctx context.Context, logf func(string, ...any), agent string, databases ...string) (Programs, error) {
	bin, err := sandbox.Packaged(ctx, logf, "bubblewrap=0.11.1")
	if err != nil {
		return Programs{}, err
	}
	p := Programs{bubblewrap: filepath.Join(bin, "bwrap"), images: map[string][]string{"busybox": {}, "opslog": {filepath.Dir(agent)}}}
	if out, err := exec.CommandContext(ctx, p.bubblewrap, append(isolation(), "/bin/true")...).CombinedOutput(); err != nil {
		return Programs{}, fmt.Errorf("bubblewrap cannot run here: %w: %s", err, strings.TrimSpace(string(out)))
	}
	for _, name := range databases {
		database, known := packages[name]
		if !known {
			return Programs{}, fmt.Errorf("there are no programs for the database %q", name)
		}
		for _, install := range database.installs {
			if bin, err = sandbox.Packaged(ctx, logf, install...); err != nil {
				return Programs{}, err
			}
			p.images[database.image] = append(p.images[database.image], bin)
		}
	}
	return p, nil
}

// Path returns where one of an installed image's programs is.
func (p Programs) Path(image, program string) string {
	return filepath.Join(p.images[image][0], program)
}

func imageName(image string) string {
	name, _, _ := strings.Cut(path.Base(image), ":")
	return name
}

// hostPath returns the host's folders that an image has on its PATH. The etcd image holds nothing but etcd.
func hostPath(image string) []string {
	if imageName(image) == "etcd" {
		return nil
	}
	return []string{"/usr/bin", "/bin"}
}

func (p Programs) of(image string) ([]string, error) {
	folders, known := p.images[imageName(image)]
	if !known {
		return nil, fmt.Errorf("no programs stand in for the image %s", image)
	}
	return folders, nil
}

// isolation gives a process its own user, processes, host name and root folder. It shares the host's network.
func isolation() []string {
	args := []string{"--unshare-user", "--unshare-pid", "--unshare-uts", "--unshare-ipc", "--as-pid-1", "--die-with-parent", "--new-session",
		"--cap-drop", "ALL", "--proc", "/proc", "--dev", "/dev", "--chdir", "/"}
	for _, path := range []string{"/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives", "/etc/ld.so.cache", "/sys/devices/system/cpu"} {
		args = append(args, "--ro-bind-try", path, path)
	}
	return args
}
