package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

var linuxAMD64 = platform{"linux", "amd64"}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return value
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// standIn is a release of this checkout, whose programs are lines of text.
func standIn(t *testing.T, version string) (r *release, said *strings.Builder) {
	r, said = must(newRelease("../../..", version, t.TempDir()))(t), &strings.Builder{}
	r.stdout = said
	r.compile = func(p platform, name string) ([]byte, error) { return []byte(name + " for " + p.String()), nil }
	return r, said
}

func untar(t *testing.T, r io.Reader) tree {
	t.Helper()
	files, archive := tree{}, tar.NewReader(r)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		check(t, err)
		files[header.Name] = file{must(io.ReadAll(archive))(t), header.Mode}
	}
}

func unpack(t *testing.T, path string) tree {
	t.Helper()
	content := must(os.ReadFile(path))(t)
	if filepath.Ext(path) != ".zip" {
		return untar(t, must(gzip.NewReader(bytes.NewReader(content)))(t))
	}
	files := tree{}
	for _, entry := range must(zip.NewReader(bytes.NewReader(content), int64(len(content))))(t).File {
		files[entry.Name] = file{must(io.ReadAll(must(entry.Open())(t)))(t), int64(entry.Mode())}
	}
	return files
}

func TestAnyVersionBecomesASemanticOneAndATag(t *testing.T) {
	for version, want := range map[string][2]string{
		"v1.2.3":                  {"1.2.3", "v1.2.3"},
		"1.2":                     {"1.2.0", "1.2"},
		"v1.2.3-4-gabcdef0-dirty": {"1.2.3-4-gabcdef0-dirty", "v1.2.3-4-gabcdef0-dirty"},
		"v1.2.3+ours":             {"1.2.3", "v1.2.3-ours"},
		"0767343":                 {"0.0.0-build-0767343", "0767343"},
		"1234567":                 {"0.0.0-build-1234567", "1234567"},
		"2026.01_a":               {"0.0.0-build-2026-01-a", "2026.01_a"},
	} {
		if r, _ := standIn(t, version); [2]string{r.semver(), r.tag()} != want {
			t.Errorf("%s became %s and %s, not %s", version, r.semver(), r.tag(), want)
		}
	}
}

func TestBadInputIsRefusedBeforeAnythingIsBuilt(t *testing.T) {
	t.Chdir("../../..")
	for line, want := range map[string]string{
		"-version ../1 image":                                        "VERSION",
		"-platforms darwin/arm64 image":                              "PLATFORMS",
		"-platforms linux -target linux/amd64 dist":                  "PLATFORMS",
		"-image Opslog image":                                        "IMAGE",
		"-download-url downloads.example -target linux/amd64 dist":   "DOWNLOAD_URL",
		"-download-url https://a.example?b -target linux/amd64 dist": "DOWNLOAD_URL",
		"dist": "-target",
		"":     "usage",
	} {
		out := t.TempDir()
		err := run(append([]string{"-out", out}, strings.Fields(line)...))
		if err == nil || !strings.Contains(err.Error(), want) || len(must(os.ReadDir(out))(t)) > 0 {
			t.Errorf("%s: got %v, want an error about %s and no file", line, err, want)
		}
	}
}

func TestPlatformsArePickedInOneOrder(t *testing.T) {
	got := must(pickPlatforms("windows/amd64, linux/amd64 linux/amd64", pluginPlatforms))(t)
	if want := []platform{linuxAMD64, {"windows", "amd64"}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// tinyCheckout commits a module that has this one's layout, and programs that print their version.
func tinyCheckout(t *testing.T) string {
	const program = "package main\nimport \"example.com/tiny/cmd/internal/release\"\nfunc main() { print(release.Version()) }"
	files := map[string]string{
		"go.mod":                          "module example.com/tiny\ngo 1.26",
		"cmd/internal/release/release.go": "package release\nvar stamped string\nfunc Version() string { return stamped }",
		"deploy/chart/Chart.yaml":         "name: opslog",
	}
	for _, name := range []string{"opslog", "opslog-agent", "opslog-sandbox", plugin} {
		files["cmd/"+name+"/main.go"] = program
	}
	for _, folder := range []string{"docs", "deploy/admission", "deploy/crds", "deploy/definitions", "deploy/examples"} {
		files[folder+"/a"] = folder
	}
	root := t.TempDir()
	for name, text := range files {
		check(t, os.MkdirAll(filepath.Join(root, filepath.Dir(name)), 0o777))
		check(t, os.WriteFile(filepath.Join(root, name), []byte(text), 0o666))
	}
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	t.Setenv("GIT_AUTHOR_DATE", "2026-01-02T03:04:05Z")
	t.Setenv("GIT_COMMITTER_DATE", "2026-01-02T03:04:05Z")
	for _, line := range []string{"init", "add .", "-c user.name=a -c user.email=a@example.com commit -m tiny"} {
		if out, err := exec.Command("git", append([]string{"-C", root}, strings.Fields(line)...)...).CombinedOutput(); err != nil {
			t.Fatalf("git %s: %v\n%s", line, err, out)
		}
	}
	return root
}

func TestOnlyTrackedFilesArePacked(t *testing.T) {
	root := tinyCheckout(t)
	for _, folder := range []string{"docs", "deploy/chart"} {
		check(t, os.WriteFile(filepath.Join(root, folder, "values-prod.yaml"), nil, 0o600))
	}
	packed := func() string {
		r, _ := standIn(t, "v1.2.3")
		r.root, r.tracked = root, trackedFiles(root)
		check(t, r.dist(linuxAMD64, nil, ""))
		files := unpack(t, filepath.Join(r.out, "opslog-v1.2.3-linux-amd64.tar.gz"))
		maps.Copy(files, unpack(t, filepath.Join(r.out, "opslog-1.2.3.tgz")))
		return strings.Join(slices.Sorted(maps.Keys(files)), "\n")
	}
	if names := packed(); strings.Contains(names, "values-prod") || !strings.Contains(names, "docs/a") {
		t.Errorf("a checkout gives:\n%s", names)
	}
	check(t, os.RemoveAll(filepath.Join(root, ".git")))
	if names := packed(); strings.Count(names, "values-prod") != 3 {
		t.Errorf("a copy without git gives:\n%s", names)
	}
}

func TestTheSameCommitGivesTheSameBytes(t *testing.T) {
	if testing.Short() {
		t.Skip("long: make test-all runs it")
	}
	host := platform{runtime.GOOS, runtime.GOARCH}
	build := func(umask int) (r *release, made tree) {
		defer syscall.Umask(syscall.Umask(umask))
		r = must(newRelease(tinyCheckout(t), "v1.2.3", t.TempDir()))(t)
		r.stdout = io.Discard
		check(t, r.image([]platform{{"linux", host.arch}}, "", false))
		check(t, r.dist(host, []platform{host}, ""))
		return r, must(readTree(r.out, "."))(t)
	}
	r, first := build(0o022)
	t.Setenv("GOFLAGS", "-tags=mine")
	t.Setenv("GOEXPERIMENT", "nosuch")
	_, second := build(0o077)
	if names := slices.Sorted(maps.Keys(first)); len(names) != 7 || len(second) != 7 {
		t.Fatalf("the builds made %q, and %d files", names, len(second))
	}
	for name, f := range first {
		if !bytes.Equal(f.content, second[name].content) {
			t.Errorf("%s differs", name)
		}
	}
	if want := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC); !r.time.Equal(want) || len(r.commit) != 40 {
		t.Errorf("the release is of commit %q at %s", r.commit, r.time)
	}

	program := filepath.Join(t.TempDir(), plugin)
	archive := unpack(t, filepath.Join(r.out, pluginFolder, plugin+"-v1.2.3-"+host.suffix()+".tar.gz"))
	check(t, os.WriteFile(program, archive[plugin].content, 0o700))
	if version := must(exec.Command(program).CombinedOutput())(t); string(version) != "v1.2.3" {
		t.Errorf("the plugin's version is %q", version)
	}
}
