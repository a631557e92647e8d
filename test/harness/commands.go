package harness

import (
	"context"
	"encoding/json"
	"errors"
	"os/exec"
	"strings"

	"github.com/opslog/opslog/test/sandbox"
)

// A Result is how a program ended.
type Result struct {
	Stdout, Stderr string
	Status         int
}

// Output is everything that the program printed.
func (r Result) Output() string { return r.Stdout + r.Stderr }

func (e *Env) run(program string, env []string, stdin string, args ...string) Result {
	e.T.Helper()
	// Clean-ups run commands too, after the test's context has ended.
	ctx, cancel := context.WithTimeout(context.Background(), sandbox.Timeout)
	defer cancel()
	server := e.nowhere
	if e.Engine != nil && e.Engine.Running() {
		server = e.Engine.URL
	} else if e.Installed {
		server = ""
	}
	var stdout, stderr strings.Builder
	cmd := e.Command(ctx, program, args...)
	cmd.Env = append(append(cmd.Env, "OPSLOG_SERVER="+server, "KUBERNETES_MASTER="+e.nowhere, "KUBERNETES_SERVICE_HOST="), env...)
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = e.Dir, strings.NewReader(stdin), &stdout, &stderr
	err := cmd.Run()
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		e.Must(err)
	}
	if ctx.Err() != nil {
		e.T.Errorf("%s %v did not end in time", program, args)
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

func (e *Env) succeed(name string, args []string, r Result) string {
	e.T.Helper()
	if r.Status != 0 {
		e.T.Fatalf("%s %s: exit status %d\n%s", name, strings.Join(args, " "), r.Status, r.Output())
	}
	return r.Stdout
}

// Run runs a program with extra environment variables, however it ends.
func (e *Env) Run(env []string, program string, args ...string) Result {
	e.T.Helper()
	return e.run(program, env, "", args...)
}

// TryOpslog runs opslog with just these arguments, however it ends.
func (e *Env) TryOpslog(args ...string) Result {
	e.T.Helper()
	return e.Run(nil, Binary(e.T), args...)
}

// Opslog runs opslog in the test's namespace and returns its standard output.
func (e *Env) Opslog(args ...string) string {
	e.T.Helper()
	args = append(args[:len(args):len(args)], "-n", e.Namespace)
	return e.succeed("opslog", args, e.TryOpslog(args...))
}

// Kubectl runs the real kubectl in the test's namespace and returns its standard output.
func (e *Env) Kubectl(args ...string) string {
	e.T.Helper()
	return e.KubectlWith("", args...)
}

// KubectlWith is Kubectl with text on standard input.
func (e *Env) KubectlWith(stdin string, args ...string) string {
	e.T.Helper()
	args = append([]string{"-n", e.Namespace}, args...)
	return e.succeed("kubectl", args, e.run(e.Sandbox.Kubectl, nil, stdin, args...))
}

// Replay runs opslog replay, fails if a decision diverges, and returns how many there were.
func (e *Env) Replay(args ...string) (decisions int) {
	e.T.Helper()
	args = append([]string{"replay", "-o", "json"}, args...)
	out := e.succeed("opslog", args, e.TryOpslog(args...))
	var report struct{ Decisions, Diverged *int }
	if err := json.Unmarshal([]byte(out), &report); err != nil || report.Decisions == nil || report.Diverged == nil || *report.Diverged != 0 {
		e.T.Fatalf("opslog %s: %v\n%s", strings.Join(args, " "), err, out)
	}
	return *report.Decisions
}

// A Wait is one reason that opslog why gives.
type Wait struct{ Reason, Object, Detail, Next string }

// Why returns what an op waits for, the root cause first.
func (e *Env) Why(op string) ([]Wait, error) {
	e.T.Helper()
	r := e.TryOpslog("why", op, "-n", e.Namespace, "-o", "json")
	var answer struct{ Items []struct{ Waits []Wait } }
	if r.Status != 0 || json.Unmarshal([]byte(r.Stdout), &answer) != nil || len(answer.Items) != 1 {
		return nil, errors.New(r.Output())
	}
	return answer.Items[0].Waits, nil
}
