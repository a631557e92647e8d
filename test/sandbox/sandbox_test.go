package sandbox_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/opslog/opslog/test/sandbox"
)

func TestUsersKubectlAndAudit(t *testing.T) {
	if testing.Short() {
		t.Skip("long: make test-all runs it")
	}
	s := sandbox.StartT(t, sandbox.Options{Definitions: true, Audit: true})

	out, err := s.Command(t.Context(), s.Kubectl, "get", "componentdefinitions,nodes", "-o", "name").CombinedOutput()
	if err != nil || !strings.Contains(string(out), "/etcd") || !strings.Contains(string(out), "node/simulated-2") {
		t.Fatalf("kubectl get: %v\n%s", err, out)
	}

	alice, err := s.AddUser("alice")
	if err != nil {
		t.Fatal(err)
	}
	err = kubernetes.NewForConfigOrDie(alice.Config).CoreV1().Pods("default").Delete(t.Context(), "p", metav1.DeleteOptions{})
	if !apierrors.IsForbidden(err) {
		t.Fatalf("a user without a role deleted a pod: %v", err)
	}
	sandbox.Eventually(t, "the refused write in the audit log", func() error {
		writes, err := s.Writes()
		if err == nil && !slices.ContainsFunc(writes, func(w sandbox.Write) bool {
			return w.User == "alice" && w.String() == "delete pods default/p (403)"
		}) {
			return fmt.Errorf("writes: %v", writes)
		}
		return err
	})
}

func TestBadAssetsAreNamed(t *testing.T) {
	t.Setenv("KUBEBUILDER_ASSETS", t.TempDir())
	if _, err := sandbox.Start(t.Context(), sandbox.Options{}); err == nil || !strings.Contains(err.Error(), "KUBEBUILDER_ASSETS") {
		t.Fatalf("got %v", err)
	}
}

func TestNothingOutlivesAKilledParent(t *testing.T) {
	if testing.Short() {
		t.Skip("long: make test-all runs it")
	}
	const asParent = "SANDBOX_TEST_PARENT"
	if os.Getenv(asParent) != "" {
		s, err := sandbox.Start(context.Background(), sandbox.Options{NoNode: true})
		if err != nil {
			t.Fatal(err)
		}
		// The child keeps standard output open for as long as it lives.
		child := s.Command(context.Background(), "sleep", "600")
		child.Stdout = os.Stdout
		if err := child.Start(); err != nil {
			t.Fatal(err)
		}
		fmt.Println(s.Config.Host, s.Dir)
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}

	parent := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	parent.Env = append(os.Environ(), asParent+"=1")
	_, inErr := parent.StdinPipe()
	stdout, outErr := parent.StdoutPipe()
	if err := errors.Join(inErr, outErr, parent.Start()); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = parent.Wait() }()
	line, readErr := bufio.NewReader(stdout).ReadString('\n')
	host, dir, _ := strings.Cut(strings.TrimSpace(line), " ")
	server, parseErr := url.Parse(host)
	if err := errors.Join(readErr, parseErr, parent.Process.Kill()); err != nil || server.Host == "" {
		t.Fatalf("the parent said %q: %v", line, err)
	}

	if err := stdout.(*os.File).SetReadDeadline(time.Now().Add(sandbox.Timeout)); err != nil {
		t.Fatal(err)
	}
	if _, err := io.Copy(io.Discard, stdout); err != nil {
		t.Fatalf("the child lives on: %v", err)
	}
	sandbox.Eventually(t, "the API server and the folder to go", func() error {
		if conn, err := net.Dial("tcp", server.Host); err == nil {
			return errors.Join(errors.New("the API server still listens"), conn.Close())
		}
		if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%s is still there", dir)
		}
		return nil
	})
}
