package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"golang.org/x/mod/modfile"
	"golang.org/x/mod/semver"
)

const description = "Run, explain and audit operations on database clusters"

// A release is one checkout, under one version.
type release struct {
	root, out       string
	module, version string
	commit          string
	// time is the commit's, and stands wherever a format wants one.
	time time.Time
	// tracked holds the paths of the files that git knows. It is nil for a copy of the source without git.
	tracked map[string]bool
	// compile returns the program of cmd/NAME.
	compile func(p platform, name string) ([]byte, error)
	stdout  io.Writer
}

var validVersion = regexp.MustCompile(`^\w[\w.+-]*$`)

func newRelease(root, version, out string) (*release, error) {
	if !validVersion.MatchString(version) {
		return nil, fmt.Errorf("VERSION %q cannot be part of a file's name or an image's tag: use letters, digits and . + - _", version)
	}
	manifest, err := os.ReadFile(filepath.Join(root, "go.mod"))
	if err != nil {
		return nil, err
	}
	r := &release{root: root, out: out, module: modfile.ModulePath(manifest), version: version, stdout: os.Stdout}
	r.commit, r.time = lastCommit(root)
	r.tracked, r.compile = trackedFiles(root), r.goBuild
	return r, nil
}

// lastCommit gives a copy of the source without git the first day that zip can express.
func lastCommit(root string) (hash string, at time.Time) {
	var seconds int64
	out, _ := exec.Command("git", "-C", root, "log", "-1", "--no-show-signature", "--format=%H %ct").Output()
	if _, err := fmt.Sscan(string(out), &hash, &seconds); err != nil {
		return "", time.Date(1980, 1, 1, 0, 0, 0, 0, time.UTC)
	}
	return hash, time.Unix(seconds, 0).UTC()
}

func trackedFiles(root string) map[string]bool {
	out, _ := exec.Command("git", "-C", root, "ls-files", "-z").Output()
	tracked := map[string]bool{}
	for name := range strings.SplitSeq(string(out), "\x00") {
		tracked[name] = true
	}
	// A copy may also lie inside the checkout of something else.
	if !tracked["go.mod"] {
		return nil
	}
	return tracked
}

// sources reads files and folders from a folder of the checkout. It leaves out what git does not track, such as someone's own values.
func (r *release) sources(folder string, names ...string) (tree, error) {
	files, err := readTree(filepath.Join(r.root, folder), names...)
	if r.tracked != nil {
		maps.DeleteFunc(files, func(name string, _ file) bool { return !r.tracked[path.Join(folder, name)] })
	}
	return files, err
}

// goBuild has the one set of flags for all that ships, so the image and the archives share a build cache.
func (r *release) goBuild(p platform, name string) ([]byte, error) {
	folder, err := os.MkdirTemp("", "opslog-pack-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(folder)
	r.sayf("compiling %s for %s", name, p)
	program := filepath.Join(folder, name)
	ldflags := fmt.Sprintf("-s -w -X %s/cmd/internal/release.stamped=%s", r.module, r.version)
	cmd := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-ldflags", ldflags, "-o", program, "./cmd/"+name)
	cmd.Env = append(os.Environ(), "GOOS="+p.os, "GOARCH="+p.arch, "CGO_ENABLED=0", "GOAMD64=v1", "GOARM64=v8.0", "GOWORK=off")
	// An empty GOFLAGS would let in what go env -w has stored, so it names a default.
	cmd.Env = append(cmd.Env, "GOFLAGS=-mod=readonly", "GOEXPERIMENT=", "GOFIPS140=off")
	cmd.Dir, cmd.Stderr = r.root, os.Stderr
	if err := cmd.Run(); err != nil {
		return nil, fmt.Errorf("compile %s for %s: %w", name, p, err)
	}
	return os.ReadFile(program)
}

func (r *release) programs(p platform, names ...string) (tree, error) {
	files := tree{}
	for _, name := range names {
		program, err := r.compile(p, name)
		if err != nil {
			return nil, err
		}
		files[p.executable(name)] = file{program, 0o755}
	}
	return files, nil
}

// tag is the version as an image's tag, which may hold no plus.
func (r *release) tag() string { return strings.ReplaceAll(r.version, "+", "-") }

var notInPrerelease = regexp.MustCompile(`[^0-9A-Za-z-]`)

// semver is the version as Helm and krew demand it, without a v. Any other name, such as a commit's, becomes a
// prerelease. A word goes before it, because a hash of digits with a leading zero would be invalid.
func (r *release) semver() string {
	if v := "v" + strings.TrimPrefix(r.version, "v"); semver.IsValid(v) && strings.Contains(v, ".") {
		return semver.Canonical(v)[1:]
	}
	return "0.0.0-build-" + notInPrerelease.ReplaceAllString(r.version, "-")
}

// write makes a file in the output folder, and leaves no part of one.
func (r *release) write(name string, content func(io.Writer) error) error {
	target := filepath.Join(r.out, name)
	if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
		return err
	}
	draft, err := os.Create(target + ".part")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	if err := errors.Join(content(draft), draft.Close()); err != nil {
		return fmt.Errorf("write %s: %w", target, err)
	}
	r.sayf("wrote %s", target)
	return os.Rename(draft.Name(), target)
}

func (r *release) sayf(format string, args ...any) { fmt.Fprintf(r.stdout, format+"\n", args...) }
