package main

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/opslog/opslog/test/sandbox"
	"github.com/opslog/opslog/test/sandbox/node"
)

const (
	opslog     = "opslog"
	floor      = "floor"
	kubeblocks = "KubeBlocks"

	controllerUser = "controller"
)

//go:embed definition.yaml
var definition []byte

// A contender is a controller with a control plane to itself.
type contender struct {
	*driver
	process
	name       string
	kubeconfig string
	cmd        *exec.Cmd
}

func contenders() []string {
	if os.Getenv("KB_MANAGER") == "" || os.Getenv("KB_CRDS") == "" {
		progress("KubeBlocks is left out: set KB_MANAGER and KB_CRDS to measure it")
		return []string{opslog, floor}
	}
	return []string{opslog, floor, kubeblocks}
}

// newContender starts the control plane, and no controller yet.
func newContender(ctx context.Context, name string, audit bool) (_ *contender, err error) {
	box, err := sandbox.Start(ctx, sandbox.Options{
		CRDs: name != kubeblocks, Audit: audit, Logf: progress,
		Node: node.Options{LabelRoles: true, Machines: 40},
	})
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, box.Stop())
		}
	}()
	if name == kubeblocks {
		if err := box.ApplyFS(ctx, os.DirFS(os.Getenv("KB_CRDS"))); err != nil {
			return nil, err
		}
	}
	if _, err := box.Apply(ctx, "", definition); err != nil {
		return nil, err
	}
	user, err := box.AddUser(controllerUser, "system:masters")
	if err != nil {
		return nil, err
	}
	d, err := newDriver(ctx, box, name != floor)
	return &contender{driver: d, name: name, kubeconfig: user.Kubeconfig}, err
}

func (c *contender) data() string { return filepath.Join(c.Dir, "data") }

func (c *contender) engineArgs() []string {
	if *profile == "" {
		return nil
	}
	return []string{"--cpu-profile", *profile}
}

// start runs the controller. The floor makes pods like those of model's first Cluster.
func (c *contender) start(ctx context.Context, model *contender) error {
	ctx = context.WithoutCancel(ctx)
	switch c.name {
	case opslog:
		c.cmd = c.Command(ctx, *program, append([]string{
			"run", "--mode", "standalone", "--data", c.data(), "--listen", "127.0.0.1:0",
		}, c.engineArgs()...)...)
	case kubeblocks:
		c.cmd = c.Command(ctx, os.Getenv("KB_MANAGER"), "--metrics-bind-address=127.0.0.1:0", "--health-probe-bind-address=127.0.0.1:0",
			"--extensions=false", "--parameters=false")
		c.cmd.Dir = c.Dir
	case floor:
		pods, err := model.Pods(ctx, namespace, clusterName(0))
		if err != nil {
			return err
		}
		pod, err := json.Marshal(pods[0])
		if err != nil {
			return err
		}
		self, err := os.Executable()
		if err != nil {
			return err
		}
		c.cmd = c.Command(ctx, self, floor)
		c.cmd.Env = append(c.cmd.Env, modelPodVariable+"="+string(pod))
	}
	log, err := os.Create(filepath.Join(c.Dir, "controller.log"))
	if err != nil {
		return err
	}
	defer log.Close()
	c.cmd.Env = append(c.cmd.Env, "KUBECONFIG="+c.kubeconfig)
	c.cmd.Stdout, c.cmd.Stderr = log, log
	if err := c.cmd.Start(); err != nil {
		return err
	}
	c.process = process(c.cmd.Process.Pid)
	return nil
}

func (c *contender) stopController() {
	if c.cmd != nil && c.cmd.Process != nil {
		_ = c.cmd.Process.Signal(syscall.SIGTERM)
		_ = c.cmd.Wait()
	}
	c.cmd = nil
}

func (c *contender) close() {
	c.stopController()
	c.driver.close()
}

// explain adds the controller's last words to an error.
func (c *contender) explain(err error) error {
	if err == nil {
		return nil
	}
	text, _ := os.ReadFile(filepath.Join(c.Dir, "controller.log"))
	return fmt.Errorf("%s: %w\n%s", c.name, err, text[max(0, len(text)-2000):])
}

// lineUp starts the contenders, each with one running Cluster. The caller closes them, even after an error.
func lineUp(ctx context.Context, names []string, audit bool) (all []*contender, err error) {
	for _, name := range names {
		progress("starting %s", name)
		c, err := newContender(ctx, name, audit)
		if err != nil {
			return all, err
		}
		all = append(all, c)
		if err := c.start(ctx, all[0]); err != nil {
			return all, err
		}
		if err := c.createClusters(ctx, 1); err != nil {
			return all, c.explain(err)
		}
	}
	return all, nil
}

func closeAll(all []*contender) {
	for _, c := range all {
		c.close()
	}
}
