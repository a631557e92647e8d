package chart

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
)

func TestThePodOnOrdinaryClusters(t *testing.T) {
	if testing.Short() {
		t.Skip("it starts seven engines")
	}
	sandbox.Helm(t)
	e := harness.Private(t, sandbox.Options{CRDs: true, NoNode: true})
	t.Run("a network that comes late", func(t *testing.T) { lateNetwork(newRelease(e.With(t))) })
	for _, role := range []string{"site", "hub"} {
		t.Run("any uid for a "+role, func(t *testing.T) { anyUID(newRelease(e.With(t)), role) })
	}
}

func kubeconfigIn(cmd *exec.Cmd) (path string) {
	for _, variable := range cmd.Env {
		if value, found := strings.CutPrefix(variable, "KUBECONFIG="); found {
			path = value
		}
	}
	return path
}

// lateNetwork puts a proxy before the API server, which at first drops every connection.
func lateNetwork(r release) {
	r.install()
	server, err := url.Parse(r.Config.Host)
	r.Must(err)
	proxy, err := net.Listen("tcp", "127.0.0.1:0")
	r.Must(err)
	defer proxy.Close()
	up := make(chan struct{})
	go func() {
		for {
			conn, err := proxy.Accept()
			if err != nil {
				return
			}
			select {
			case <-up:
				go relay(conn, server.Host)
			default:
				_ = conn.Close()
			}
		}
	}()
	p := r.launch(func(cmd *exec.Cmd) {
		text, err := os.ReadFile(kubeconfigIn(cmd))
		r.Must(err)
		r.Must(os.WriteFile(kubeconfigIn(cmd), bytes.ReplaceAll(text, []byte(server.Host), []byte(proxy.Addr().String())), 0o600))
		cmd.Env = append(cmd.Env, "KUBERNETES_SERVICE_HOST=127.0.0.1", "KUBERNETES_SERVICE_PORT=")
	})
	p.address("waiting for the API server")
	if _, err := p.get("/livez"); err != nil {
		r.T.Errorf("the kubelet would kill an engine that waits: %v", err)
	}
	close(up)
	p.awaitProbes()
}

func relay(conn net.Conn, address string) {
	defer conn.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer server.Close()
	go func() { _, _ = io.Copy(server, conn) }()
	_, _ = io.Copy(conn, server)
}

// anyUID starts on a fresh volume of root's, again after the kubelet has widened every mode, and then as another user.
func anyUID(r release, role string) {
	if os.Geteuid() != 0 {
		r.T.Skip("only root can start a process as another user")
	}
	r.install("role=" + role)
	// The test's own folders are closed to other users.
	r.Must(os.Chmod(filepath.Dir(r.volume), 0o755))
	program := filepath.Join(r.T.TempDir(), "opslog")
	content, err := os.ReadFile(harness.Binary(r.T))
	r.Must(errors.Join(err, os.WriteFile(program, content, 0o755)))
	for _, uid := range []uint32{65532, 65532, 50001} {
		p := r.launch(func(cmd *exec.Cmd) {
			cmd.Args[slices.Index(cmd.Args, harness.Binary(r.T))] = program
			r.Must(giveToGroup(filepath.Dir(r.volume), uid))
			cmd.SysProcAttr.Credential = &syscall.Credential{Uid: uid, Gid: 0, Groups: []uint32{uid}}
			cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
		})
		p.awaitProbes()
		p.stop()
		if text := p.log(); bytes.Contains(text, []byte("permission denied")) || bytes.Contains(text, []byte("not permitted")) {
			r.T.Errorf("as uid %d:\n%s", uid, text)
		}
	}
}

// giveToGroup does what the kubelet does for an fsGroup.
func giveToGroup(folder string, gid uint32) error {
	return filepath.Walk(folder, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		mode := info.Mode() | 0o660
		if info.IsDir() {
			mode |= fs.ModeSetgid | 0o110
		}
		return errors.Join(os.Lchown(path, -1, int(gid)), os.Chmod(path, mode))
	})
}
