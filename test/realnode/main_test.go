// Package realnode runs opslog from its image on a real kubelet, in an emulated virtual
// machine. make test-node runs it; see docs/contributing/real-node.md.
package realnode

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
)

// The addresses are those reserved for documentation. testdata/guest names them too.
const (
	hostIP, guestIP = "192.0.2.1", "192.0.2.2"
	podRange        = "198.51.100.0/24"
	// There is no kube-proxy, so the API server listens on the address of its Service.
	serviceRange, apiIP = "203.0.113.0/24", "203.0.113.1"

	// insideVariable marks the run of this program that has a network namespace of its own.
	insideVariable = "OPSLOG_INSIDE_NAMESPACE"
)

// installed holds the folders of what the tests run.
var installed struct{ kubernetes, coreDNS, helm, etcd, mysql, mongod, mongoShell, guest string }

func TestMain(m *testing.M) {
	if os.Getenv("OPSLOG_IMAGE") == "" {
		harness.Main(m) // Every test skips.
		return
	}
	if err := install(context.Background()); err != nil {
		log.Fatal(err)
	}
	if os.Getenv(insideVariable) == "" {
		os.Exit(runInside())
	}
	network := fmt.Sprintf(`ip link set lo up; ip addr add %s/32 dev lo; ip tuntap add tap0 mode tap
		ip addr add %s/24 dev tap0; ip link set tap0 up; ip route add %s via %s`, apiIP, hostIP, podRange, guestIP)
	if _, err := shell("", network); err != nil {
		log.Fatal(err)
	}
	harness.Main(m)
}

// runInside runs this program again, in a network with no way out. Every process that it starts ends with it.
func runInside() (status int) {
	scratch, err := os.MkdirTemp("", "opslog-node-")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	args := []string{"--net", "--pid", "--mount-proc", "--kill-child"}
	if os.Geteuid() != 0 {
		args = append(args, "--map-root-user")
	}
	// The shell is the namespace's first process, which collects orphans.
	args = append(args, "sh", "-c", `"$@"; exit`, "sh")
	cmd := exec.Command("unshare", append(args, os.Args...)...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), insideVariable+"=1", "TMPDIR="+scratch), os.Stdout, os.Stderr
	if err := cmd.Run(); err != nil {
		log.Print(err)
		return 1
	}
	return 0
}

func install(ctx context.Context) (err error) {
	packaged := func(packages ...string) string {
		folder, failure := sandbox.Packaged(ctx, log.Printf, packages...)
		err = errors.Join(err, failure)
		return folder
	}
	installed.coreDNS, installed.helm = packaged("coredns=1.8.4"), packaged(sandbox.HelmPackages...)
	installed.etcd, installed.mysql = packaged(sandbox.EtcdPackages...), packaged(sandbox.MySQLPackages...)
	installed.mongod, installed.mongoShell = packaged(sandbox.MongoDBPackages...), packaged(sandbox.MongoShellPackages...)
	if err != nil {
		return err
	}
	if installed.kubernetes, err = sandbox.Assets(ctx, log.Printf); err != nil {
		return err
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return err
	}
	installed.guest = filepath.Join(cache, "opslog", "node-root-1")
	_, err = shell("", installScript, installed.guest)
	return err
}

// installScript installs Debian's emulator, and unpacks its kernel and container runtime in the folder $1.
const installScript = `
sudo=$([ "$(id -u)" = 0 ] || echo sudo)
if ! { command -v qemu-system-x86_64 && command -v ip && command -v mke2fs; }; then
	$sudo apt-get update -qq
	$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends qemu-system-x86 iproute2 e2fsprogs
fi
[ ! -d "$1" ] || exit 0
rm -rf "$1.new"
mkdir -p "$1.new/root"
cd "$1.new"
$sudo apt-get update -qq
kernel=$(apt-cache depends linux-image-cloud-amd64 | sed -n 's/^ *Depends: //p')
apt-get download -qq $kernel busybox-static containerd runc containernetworking-plugins libc6 libseccomp2 libgcc-s1
for package in *.deb; do dpkg -x "$package" root; done
mv root/boot/vmlinuz-* root/vmlinuz
root/bin/busybox depmod -b root "$(ls root/lib/modules)"
mv root "$1"
rm -r "$1.new"`

// shell runs a script in a folder, and stops at its first error.
func shell(folder, script string, args ...string) (string, error) {
	cmd := exec.Command("sh", append([]string{"-ec", "PATH=$PATH:/usr/sbin:/sbin\n" + script, "sh"}, args...)...)
	cmd.Dir = folder
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", strings.TrimSpace(script), err, out)
	}
	return string(out), nil
}
