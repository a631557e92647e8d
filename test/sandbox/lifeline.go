package sandbox

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// A lifeline ties child processes to this one. It is a FIFO whose only writer
// is this process. Each child leads a process group that also holds a shell
// reading the FIFO; when the writer goes, however it goes, the shell kills its
// group. The shell's membership keeps the group's id from being reused.
type lifeline struct {
	dir     string
	fifo    *os.File
	janitor *exec.Cmd
}

// guardScript runs its arguments, after the FIFO's path, under the lifeline.
// Opening the FIFO for writing first keeps the open for reading from blocking
// if the parent has already gone. envtest sends SIGTERM to the whole group.
const guardScript = `fifo=$1; shift
(trap '' TERM; exec 3<>"$fifo" 4<"$fifo" 3>&-; read -r _ <&4; kill -s KILL -- -$$) >/dev/null 2>&1 &
exec "$@"`

// janitorScript removes the folder of a sandbox that was never stopped.
const janitorScript = `exec 3<>"$1" 4<"$1" 3>&-; read -r _ <&4; sleep 2; rm -rf "$2"`

func newLifeline(dir string) (*lifeline, error) {
	path := filepath.Join(dir, "lifeline")
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		return nil, fmt.Errorf("make %s: %w", path, err)
	}
	fifo, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	janitor := exec.Command("/bin/sh", "-c", janitorScript, "janitor", path, dir)
	janitor.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := janitor.Start(); err != nil {
		_ = fifo.Close()
		return nil, err
	}
	return &lifeline{dir: dir, fifo: fifo, janitor: janitor}, nil
}

func (l *lifeline) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "/bin/sh", append([]string{"-c", guardScript, "guard", l.fifo.Name(), program}, args...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return cmd
}

// pidSuffix names the file, beside a wrapper, that holds the id of its process.
const pidSuffix = ".pid"

// wrap writes a script that runs program under the lifeline, for envtest, which
// takes a path and gives the process a group of its own.
func (l *lifeline) wrap(program string) (string, error) {
	path := filepath.Join(l.dir, filepath.Base(program)+".sh")
	// envtest asks for --help without making a group, so there is none to guard.
	script := fmt.Sprintf(`#!/bin/sh
[ "$1" = --help ] && exec %[2]s --help
echo $$ >"$0%[4]s"
set -- %[1]s %[2]s "$@"
%[3]s
`, shellQuote(l.fifo.Name()), shellQuote(program), guardScript, pidSuffix)
	// A fork while the script is open for writing would make running it fail with ETXTBSY.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return path, os.WriteFile(path, []byte(script), 0o700)
}

// cut kills every child. The caller removes the folder.
func (l *lifeline) cut() {
	_ = l.janitor.Process.Kill()
	_ = l.janitor.Wait()
	_ = l.fifo.Close()
}

func shellQuote(s string) string {
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}
