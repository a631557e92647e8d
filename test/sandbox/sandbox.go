// Package sandbox runs a real etcd and kube-apiserver on loopback, with a
// simulated node in place of the scheduler, kubelets and databases. There is no
// kube-controller-manager, so owner references collect nothing and a deleted
// namespace lingers. It is not a supported API.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/opslog/opslog/test/sandbox/node"
)

const (
	startTimeout = 3 * time.Minute
	nodeUser     = "sandbox-node"
	adminGroup   = "system:masters"
)

// Options say what a sandbox holds. The zero value is a control plane and a
// node, with no CRD.
type Options struct {
	CRDs        bool // install opslog's CRDs
	Definitions bool // install the CRDs and the definitions that opslog ships
	MinReady    bool // keep their minReadySeconds, which each new pod then waits out
	Audit       bool // keep an audit log, for Writes
	NoNode      bool // leave pods and claims Pending
	Node        node.Options
	// Listen, if set, is where the API server listens in place of loopback. It is for a network namespace of the test's own.
	Listen envtest.ListenAddr
	// APIServerFlags are added to kube-apiserver's, by name without the dashes.
	APIServerFlags map[string]string
	// Logf, if set, is told about slow steps such as the first install.
	Logf func(format string, args ...any)
}

// A User is an identity that the API server accepts.
type User struct {
	Config     *rest.Config
	Kubeconfig string // path of a kubeconfig file
}

// A Sandbox is a running control plane. The embedded User is an administrator.
type Sandbox struct {
	User
	Client    client.Client // uncached; knows the built-in kinds and ours
	Clientset kubernetes.Interface
	Node      *node.Node // nil with Options.NoNode
	Logs      *node.Logs // likewise
	Kubectl   string     // path of the kubectl binary
	Dir       string     // scratch folder, removed by Stop

	minReady bool
	env      *envtest.Environment
	lifeline *lifeline
	log      *os.File
	usersMu  sync.Mutex
	stopOnce sync.Once
}

// Start starts a sandbox. The context bounds only the start; call Stop to end it.
func Start(ctx context.Context, opts Options) (*Sandbox, error) {
	// Without a logger, controller-runtime prints a stack trace after 30 seconds.
	ctrllog.SetLogger(logr.Discard())
	assets, err := Assets(ctx, opts.Logf)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "opslog-sandbox-")
	if err != nil {
		return nil, err
	}
	s := &Sandbox{Dir: dir, Kubectl: filepath.Join(assets, "kubectl"), minReady: opts.MinReady}
	if err := s.startControlPlane(assets, opts); err != nil {
		return nil, errors.Join(fmt.Errorf("start the control plane: %w\n%s", err, s.logTail()), s.Stop())
	}
	if err := s.populate(ctx, opts); err != nil {
		return nil, errors.Join(err, s.Stop())
	}
	return s, nil
}

// StartT starts a sandbox that stops when the test ends. With no options it has
// the CRDs and the shipped definitions.
func StartT(t testing.TB, options ...Options) *Sandbox {
	t.Helper()
	opts := Options{Definitions: true}
	if len(options) > 0 {
		opts = options[0]
	}
	if opts.Logf == nil {
		opts.Logf = t.Logf
	}
	s, err := Start(t.Context(), opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := s.Stop(); err != nil {
			t.Errorf("stop the sandbox: %v", err)
		}
	})
	return s
}

func (s *Sandbox) startControlPlane(assets string, opts Options) (err error) {
	if s.lifeline, err = newLifeline(s.Dir); err != nil {
		return err
	}
	if s.log, err = os.Create(filepath.Join(s.Dir, "control-plane.log")); err != nil {
		return err
	}
	etcd := &envtest.Etcd{DataDir: filepath.Join(s.Dir, "etcd"), Out: s.log, Err: s.log}
	server := &envtest.APIServer{CertDir: filepath.Join(s.Dir, "certs"), Out: s.log, Err: s.log}
	if err := os.Mkdir(server.CertDir, 0o700); err != nil {
		return err
	}
	if etcd.Path, err = s.lifeline.wrap(filepath.Join(assets, "etcd")); err != nil {
		return err
	}
	if server.Path, err = s.lifeline.wrap(filepath.Join(assets, "kube-apiserver")); err != nil {
		return err
	}
	server.ListenAddr = opts.Listen
	flags := server.Configure()
	// Both plugins wait for a controller that does not run here.
	flags.Set("disable-admission-plugins", "ServiceAccount,TaintNodesByCondition")
	flags.Set("service-cluster-ip-range", "10.96.0.0/16")
	if opts.Audit {
		if err := os.WriteFile(s.auditPolicyPath(), []byte(auditPolicy), 0o600); err != nil {
			return err
		}
		flags.Set("audit-policy-file", s.auditPolicyPath())
		flags.Set("audit-log-path", s.auditLogPath())
		flags.Set("audit-log-maxsize", "100000") // megabytes: never rotate
	}
	for name, value := range opts.APIServerFlags {
		flags.Set(name, value)
	}
	s.env = &envtest.Environment{
		ControlPlane:             envtest.ControlPlane{Etcd: etcd, APIServer: server, KubectlPath: s.Kubectl},
		UseExistingCluster:       new(false), // whatever the environment says
		ControlPlaneStartTimeout: startTimeout,
	}
	_, err = s.env.Start()
	return err
}

func (s *Sandbox) populate(ctx context.Context, opts Options) (err error) {
	if s.User, err = s.AddUser("admin", adminGroup); err != nil {
		return err
	}
	if s.Clientset, err = kubernetes.NewForConfig(s.Config); err != nil {
		return err
	}
	scheme, err := newScheme()
	if err != nil {
		return err
	}
	if s.Client, err = client.New(s.Config, client.Options{Scheme: scheme}); err != nil {
		return err
	}
	if opts.CRDs || opts.Definitions {
		if err := s.InstallCRDs(ctx); err != nil {
			return err
		}
	}
	if opts.Definitions {
		if err := s.InstallDefinitions(ctx); err != nil {
			return err
		}
	}
	if opts.NoNode {
		return nil
	}
	user, err := s.AddUser(nodeUser, adminGroup)
	if err != nil {
		return err
	}
	if s.Node, err = node.Start(ctx, user.Config, opts.Node); err != nil {
		return err
	}
	s.Logs, err = s.Node.ServeKubelet(ctx, s.Clientset)
	return err
}

// AddUser makes a client certificate. The user may do nothing until RBAC allows
// it, unless a group is system:masters.
func (s *Sandbox) AddUser(name string, groups ...string) (User, error) {
	s.usersMu.Lock()
	defer s.usersMu.Unlock()
	base := &rest.Config{QPS: -1, UserAgent: "sandbox", WarningHandler: rest.NoWarnings{}}
	user, err := s.env.AddUser(envtest.User{Name: name, Groups: groups}, base)
	if err != nil {
		return User{}, fmt.Errorf("add user %s: %w", name, err)
	}
	kubeconfig, err := user.KubeConfig()
	if err != nil {
		return User{}, err
	}
	file, err := os.CreateTemp(s.Dir, "kubeconfig-")
	if err != nil {
		return User{}, err
	}
	_, err = file.Write(kubeconfig)
	return User{Config: user.Config(), Kubeconfig: file.Name()}, errors.Join(err, file.Close())
}

// Command prepares a program that is pointed at this sandbox and cannot outlive
// it, even if this process is killed.
func (s *Sandbox) Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := s.lifeline.command(ctx, program, args...)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+s.Kubeconfig, "KUBECACHEDIR="+filepath.Join(s.Dir, "kube-cache"))
	return cmd
}

// Stop ends the node, the control plane and every Command, and removes Dir.
func (s *Sandbox) Stop() (err error) {
	s.stopOnce.Do(func() {
		if s.Node != nil {
			s.Node.Stop()
		}
		// The data is about to be deleted, so a graceful shutdown would only be slower.
		if s.lifeline != nil {
			s.lifeline.cut()
		}
		if s.env != nil {
			_ = s.env.ControlPlane.APIServer.Stop() // only waits; the process may be gone already
			_ = s.env.ControlPlane.Etcd.Stop()
		}
		if s.Logs != nil {
			s.Logs.Close()
		}
		if s.log != nil {
			_ = s.log.Close()
		}
		err = os.RemoveAll(s.Dir)
	})
	return err
}

func (s *Sandbox) logTail() []byte {
	const most = 2000
	text, _ := os.ReadFile(filepath.Join(s.Dir, "control-plane.log"))
	return text[max(0, len(text)-most):]
}
