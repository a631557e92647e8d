// Package tutorial holds the manual to the programs. It runs the commands of the tutorial and
// the README, compares what they print with what the pages show, and follows every link.
package tutorial

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
)

const checkout = "../.."

func TestMain(m *testing.M) { harness.Main(m) }

// A terminal is a reader's second terminal.
type terminal struct {
	dir string
	// exports are the lines that were pasted into it first.
	exports string
}

// newTerminal opens one in a folder that looks like the checkout, so that no command leaves a file there.
func newTerminal(t *testing.T) *terminal {
	dir := t.TempDir()
	for _, folder := range []string{"deploy", "test"} {
		target, err := filepath.Abs(filepath.Join(checkout, folder))
		if err == nil {
			err = os.Symlink(target, filepath.Join(dir, folder))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return &terminal{dir: dir}
}

func (term *terminal) run(t *testing.T, command string) (output string, err error) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*sandbox.Timeout)
	defer cancel()
	shell := exec.CommandContext(ctx, "sh", "-c", term.exports+"\n"+command)
	// Nothing else of the environment, which may name a real cluster or engine.
	shell.Dir, shell.Env = term.dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + term.dir}
	out, err := shell.CombinedOutput()
	return string(out), err
}

// looksOnly matches the commands that a reader would repeat if they came too early.
var looksOnly = regexp.MustCompile(`^(kubectl get|opslog (why|timeline|audit)) | --plan$`)

// play runs a step. One that only looks is repeated until the engine has got as far as the page.
func (term *terminal) play(t *testing.T, s step) {
	t.Helper()
	check := func() error {
		output, err := term.run(t, s.command)
		// opslog prints such a line when it exits with an error, and only then.
		showsError := len(s.shown) > 0 && strings.HasPrefix(s.shown[len(s.shown)-1], "opslog: ")
		if failed := err != nil; failed != showsError || !s.shows(output) {
			return fmt.Errorf("line %d: %s\nprinted (failed: %t):\n%s\nand the page shows:\n%s",
				s.line, s.command, failed, output, strings.Join(s.shown, "\n"))
		}
		return nil
	}
	if looksOnly.MatchString(s.command) {
		sandbox.Eventually(t, "the output in the page", check)
	} else if err := check(); err != nil {
		t.Fatal(err)
	}
}

// untilInputEnds runs its arguments, and stops them when this process closes the pipe or dies.
const untilInputEnds = `exec 3<&0; (read -r _ <&3; kill -s TERM $$) >/dev/null 2>&1 & exec "$@"`

// makeSandbox runs the recipe of `make sandbox` on the programs under test, and returns its welcome.
func makeSandbox(t *testing.T) string {
	recipe := exec.CommandContext(t.Context(), "make", "--dry-run", "--old-file=build", "--no-print-directory", "sandbox")
	recipe.Dir, recipe.Env = checkout, append(os.Environ(), "MAKEFLAGS=")
	text, err := recipe.Output()
	args := strings.Fields(string(text))
	if err != nil || len(args) == 0 {
		t.Fatalf("%s: %q, %v", recipe, text, err)
	}
	args[0] = harness.Built(t, filepath.Base(args[0]))

	up := exec.Command("sh", append([]string{"-c", untilInputEnds, "sh"}, append(args, "--opslog", harness.Binary(t))...)...)
	up.Stderr = t.Output()
	stdin, inErr := up.StdinPipe()
	stdout, outErr := up.StdoutPipe()
	if err := errors.Join(inErr, outErr, up.Start()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = stdin.Close()
		_, _ = io.Copy(io.Discard, stdout)
		if err := up.Wait(); err != nil {
			t.Errorf("the sandbox: %v", err)
		}
	})

	var welcome strings.Builder
	for scanner := bufio.NewScanner(stdout); scanner.Scan(); {
		fmt.Fprintln(&welcome, scanner.Text())
		if strings.HasPrefix(scanner.Text(), "Ctrl-C") {
			break
		}
	}
	return welcome.String()
}

var exportLine = regexp.MustCompile(`(?m)^ +export .*$`)

func TestTutorial(t *testing.T) {
	all := steps(t, filepath.Join(checkout, "docs", "tutorial.md"))
	if all[0].command != "make sandbox" {
		t.Fatalf("the tutorial begins with %q", all[0].command)
	}
	welcome := makeSandbox(t)
	// Without its export lines, the commands would go to default addresses.
	if !all[0].shows(welcome) {
		t.Fatalf("make sandbox printed:\n%s\nand the page shows:\n%s", welcome, strings.Join(all[0].shown, "\n"))
	}
	term := newTerminal(t)
	term.exports = strings.Join(exportLine.FindAllString(welcome, -1), "\n")
	for _, s := range all[1:] {
		term.play(t, s)
	}
}

// The README's why reads a file at a fixed time, so nothing in its output may vary.
func TestReadme(t *testing.T) {
	term := newTerminal(t)
	term.exports = fmt.Sprintf(`opslog() { %q "$@"; }`, harness.Binary(t))
	for _, s := range steps(t, filepath.Join(checkout, "README.md")) {
		if !strings.Contains(s.command, " --from ") {
			t.Fatalf("line %d: %s needs a cluster", s.line, s.command)
		}
		output, err := term.run(t, s.command)
		if shown := strings.Join(s.shown, "\n") + "\n"; err != nil || output != shown {
			t.Errorf("line %d: %s\nprinted (error: %v):\n%s\nand the page shows:\n%s", s.line, s.command, err, output, shown)
		}
	}
}
