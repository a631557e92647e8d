package process

import (
	"context"
	"fmt"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opslog/opslog/test/sandbox"
)

var hostPath = []string{"/usr/bin", "/bin"}

// packages lists the installs that stand in for each database's image, whatever its tag. The etcd image holds nothing but etcd.
var packages = map[string]struct {
	image    string
	path     []string
	installs [][]string
}{
	"etcd":    {"etcd", nil, [][]string{sandbox.EtcdPackages}},
	"mongodb": {"mongo", hostPath, [][]string{sandbox.MongoDBPackages, sandbox.MongoShellPackages}},
	"mysql":   {"mysql", hostPath, [][]string{sandbox.MySQLPackages}},
}

// Programs is what a node has in place of a container runtime and images.
type Programs struct {
	bubblewrap string
	// Images is keyed by an image's name, without its registry, its owner or its tag.
	Images map[string]Image
}

// Install installs the programs of some databases, and checks that this
// machine can run them. Agent is the path of opslog-agent.
func Install(ctx context.Context, logf func(string, ...any), agent string, databases ...string) (Programs, error) {
	bin, err := sandbox.Packaged(ctx, logf, "bubblewrap=0.11.1")
	if err != nil {
		return Programs{}, err
	}
	p := Programs{bubblewrap: filepath.Join(bin, "bwrap"), Images: map[string]Image{
		"busybox": {Path: hostPath}, "opslog": {Packaged: []string{filepath.Dir(agent)}, Path: hostPath},
	}}
	trial := slices.Concat(isolation(), Image{}.mounts(), []string{"/bin/true"})
	if out, err := exec.CommandContext(ctx, p.bubblewrap, trial...).CombinedOutput(); err != nil {
		return Programs{}, fmt.Errorf("bubblewrap cannot run here: %w: %s", err, strings.TrimSpace(string(out)))
	}
	for _, name := range databases {
		database, known := packages[name]
		if !known {
			return Programs{}, fmt.Errorf("there are no programs for the database %q", name)
		}
		image := Image{Path: database.path}
		for _, install := range database.installs {
			if bin, err = sandbox.Packaged(ctx, logf, install...); err != nil {
				return Programs{}, err
			}
			image.Packaged = append(image.Packaged, bin)
		}
		p.Images[database.image] = image
	}
	return p, nil
}

// Path returns where one of an installed image's programs is.
func (p Programs) Path(image, program string) string {
	return filepath.Join(p.Images[image].Packaged[0], program)
}

func imageName(image string) string {
	name, _, _ := strings.Cut(path.Base(image), ":")
	return name
}

func (p Programs) of(name string) (Image, error) {
	image, known := p.Images[imageName(name)]
	if !known {
		return Image{}, fmt.Errorf("no programs stand in for the image %s", name)
	}
	return image, nil
}

// isolation gives a process its own user, processes, host name and root folder. It keeps the network that it was started in.
func isolation() []string {
	return []string{"--unshare-user", "--unshare-pid", "--unshare-uts", "--unshare-ipc", "--as-pid-1", "--die-with-parent", "--new-session",
		"--cap-drop", "ALL", "--proc", "/proc", "--dev", "/dev"}
}
