package realaddons

import (
	"context"
	"errors"
	"io/fs"
	"log"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
	"github.com/opslog/opslog/test/sandbox/process"
)

// installed holds the folders of what the tests run.
var installed struct{ coreDNS, helm, etcd, redis, java, shells, zooKeeper string }

// zooKeeperPackages are Debian's, with the libraries that the server and its client load.
const zooKeeperPackages = `zookeeper libzookeeper-java libcommons-cli-java libcommons-io-java libdropwizard-metrics-java
	libjackson2-annotations-java libjackson2-core-java libjackson2-databind-java libjetty9-java libnetty-java libservlet-api-java
	libslf4j-java libsnappy-java`

func install(ctx context.Context) error {
	_, controlPlane := sandbox.Assets(ctx, log.Printf)
	_, bubblewrap := process.Install(ctx, log.Printf, "")
	failures := []error{controlPlane, bubblewrap}
	note := func(folder string, err error) string {
		failures = append(failures, err)
		return folder
	}
	installed.coreDNS = note(sandbox.Packaged(ctx, log.Printf, "coredns=1.8.4"))
	installed.helm = note(sandbox.Packaged(ctx, log.Printf, sandbox.HelmPackages...))
	installed.etcd = note(sandbox.Packaged(ctx, log.Printf, sandbox.EtcdPackages...))
	installed.redis = note(sandbox.Packaged(ctx, log.Printf, "redis-server=7.2.4"))
	installed.java = note(sandbox.Packaged(ctx, log.Printf, "openjdk=17"))
	installed.shells = note(sandbox.Unpacked(ctx, log.Printf, "busybox-static", "bash-static"))
	installed.zooKeeper = note(sandbox.Unpacked(ctx, log.Printf, strings.Fields(zooKeeperPackages)...))
	return errors.Join(failures...)
}

// programs lays packaged programs out as the addons' images have them. The scripts in testdata/NAME are added to each.
func programs(t *testing.T) process.Programs {
	p, err := process.Install(t.Context(), t.Logf, harness.Built(t, "opslog-agent"))
	if err != nil {
		t.Fatal(err)
	}
	busyBox, zooKeeper := filepath.Join(installed.shells, "bin/busybox"), filepath.Join(installed.zooKeeper, "usr/share")
	withShell := func(files map[string]string) process.Image {
		all := map[string]string{"/bin/bash": filepath.Join(installed.shells, "bin/bash-static")}
		for applet := range strings.FieldsSeq("busybox sh awk basename cat cp cut date find grep head ln ls mkdir rm sed sleep tr wc xargs") {
			all["/bin/"+applet] = busyBox
		}
		maps.Copy(all, files)
		return process.Image{Bare: true, Files: all}
	}
	images := map[string]process.Image{
		"bash-busybox": withShell(nil), "dbctl": withShell(nil), "agamotto": withShell(nil),
		"etcd": {Bare: true, Files: map[string]string{
			"/usr/bin/etcd": filepath.Join(installed.etcd, "etcd"), "/usr/local/bin/etcdctl": filepath.Join(installed.etcd, "etcdctl"),
		}},
		"redis-stack-server": {Packaged: []string{installed.redis}},
		"zookeeper": {Packaged: []string{installed.java}, Path: []string{"/opt/bitnami/zookeeper/bin"}, Files: map[string]string{
			"/opt/bitnami/zookeeper/bin/zkCli.sh": filepath.Join(zooKeeper, "zookeeper/bin/zkCli.sh"),
			"/opt/bitnami/zookeeper/bin/nc":       busyBox, "/opt/bitnami/zookeeper/lib": filepath.Join(zooKeeper, "java"),
		}},
		"kubeblocks-tools": withShell(map[string]string{"/bin/kbagent": os.Getenv("KB_AGENT")}),
	}
	for name, image := range images {
		if err := addScripts(image.Files, filepath.Join("testdata", name)); err != nil {
			t.Fatal(err)
		}
		image.Writable, image.Path = true, append(image.Path, "/usr/local/bin", "/usr/bin", "/bin")
		p.Images[name] = image
	}
	return p
}

func addScripts(files map[string]string, folder string) error {
	if _, err := os.Stat(folder); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[strings.TrimPrefix(path, folder)], err = filepath.Abs(path)
		}
		return err
	})
}
