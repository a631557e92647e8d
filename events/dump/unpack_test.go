package dump

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func gzipOf(t testing.TB, content string) string {
	var b strings.Builder
	w := gzip.NewWriter(&b)
	_, err := io.WriteString(w, content)
	must(t, errors.Join(err, w.Close()))
	return b.String()
}

func folderOf(files map[string]string) fstest.MapFS {
	folder := fstest.MapFS{}
	for name, content := range files {
		folder[name] = &fstest.MapFile{Data: []byte(content), Mode: 0o600}
	}
	return folder
}

func zipOf(t testing.TB, files map[string]string) string {
	var b strings.Builder
	w := zip.NewWriter(&b)
	must(t, errors.Join(w.AddFS(folderOf(files)), w.Close()))
	return b.String()
}

func tarOf(t testing.TB, files map[string]string) string {
	var b strings.Builder
	w := tar.NewWriter(&b)
	must(t, errors.Join(w.AddFS(folderOf(files)), w.Close()))
	return b.String()
}

const (
	aCluster = `{"apiVersion": "apps.kubeblocks.io/v1", "kind": "Cluster", "metadata": {"name": "a"}}`
	aPod     = "apiVersion: v1\nkind: Pod\nmetadata: {name: a-db-0}\n"
)

// report is laid out as kbcli lays one out, with what gathers around it on a desktop.
var report = map[string]string{
	"version.txt":                    "Kubernetes: v1.31.4\nKubeBlocks: 1.0.1\nKbcli: 1.0.1\n",
	"manifests/Cluster-a.json":       aCluster,
	"manifests/Pod-a-db-0.yaml":      "---\n" + aPod,
	"manifests/Role-a.yaml":          "{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: 'a:leader'}}",
	"events/cluster-a-events.json":   "",
	"events/pod-a-db-0-events.json":  `{"kind": "Event", "type": "Warning", "metadata": {"name": "e"}, "involvedObject": {"kind": "Pod", "name": "a-db-0"}}`,
	"logs/a-db-0-db.log":             "=============Current logs:=============\n{oops\n",
	"logs/manager.json":              `{"level": "info", "msg": "hello", "kind": "Cluster"}` + "\n{cut",
	"default/pods.txt":               `{"kind": "PodList", "apiVersion": "v1", "items": [{"metadata": {"name": "a-db-1"}}]}`,
	"README.md":                      "---\ntype: [\n---\n# What happened\n",
	"describe.yaml":                  "Name:  a\nNamespace:  default\n",
	"values.yaml":                    "replicas: 3\n",
	"screen.png":                     "\x89PNG\x00",
	".DS_Store":                      "\x00\x00\x00\x01Bud1",
	"__MACOSX/manifests/._Pod-a.yml": "\x00\x05\x16\x07",
}

func namesIn(t *testing.T, files []File, err error) (names []string) {
	t.Helper()
	must(t, err)
	got, err := ReadFiles(files)
	must(t, err)
	for _, e := range got.Entries {
		names = append(names, e.Object.String())
	}
	slices.Sort(names)
	return names
}

func TestEveryPackingHoldsTheSame(t *testing.T) {
	want := []string{"Cluster/a", "Event/e", "Pod/a-db-0", "Pod/a-db-1", "Role/a:leader"}
	for form, packed := range map[string]string{
		"zip":            zipOf(t, report),
		"tar":            tarOf(t, report),
		"tar.gz":         gzipOf(t, tarOf(t, report)),
		"a zip in a zip": zipOf(t, map[string]string{"report.zip": zipOf(t, report), "notes": "see: [the zip"}),
	} {
		if files, err := Unpack([]byte(packed)); !slices.Equal(namesIn(t, files, err), want) {
			t.Errorf("%s: %v", form, namesIn(t, files, err))
		}
	}

	dir := t.TempDir()
	must(t, os.CopyFS(dir, folderOf(report)))
	must(t, os.CopyFS(dir, folderOf(map[string]string{".git/old.json": "{"})))
	elsewhere := filepath.Join(t.TempDir(), "cluster")
	must(t, os.Rename(filepath.Join(dir, "manifests/Cluster-a.json"), elsewhere))
	links := map[string]string{"cluster.json": elsewhere, "up": "..", "here": ".", "self.json": "self.json", "gone.json": "nowhere"}
	for link, target := range links {
		must(t, os.Symlink(target, filepath.Join(dir, "manifests", link)))
	}
	if files, err := UnpackFolder(os.DirFS(dir)); !slices.Equal(namesIn(t, files, err), want) {
		t.Errorf("a folder: %v", namesIn(t, files, err))
	}
}

func TestDamageIsNotPassedOver(t *testing.T) {
	with := func(name, content string) string {
		files := maps.Clone(report)
		files[name] = content
		return zipOf(t, files)
	}
	whole, tarred, deep := zipOf(t, report), tarOf(t, report), aCluster
	for range maxDepth + 1 {
		deep = gzipOf(t, deep)
	}
	for want, packed := range map[string]string{
		"pod.json: line 1: the file is cut short": with("pod.json", aCluster[:50]),
		"pods: document 1 is cut short":           with("pods", aPod[:len(aPod)-3]),
		"zeroed.json: it is not text":             with("zeroed.json", "\x00\x00\x00"),
		"two.yaml: document 2: it has no kind":    with("two.yaml", aPod+"---\napiVersion: v1\n"),
		"pod.gz: the gzip is cut short":           with("pod.gz", gzipOf(t, aPod)[:30]),
		"the zip is cut short":                    whole[:len(whole)-30],
		"the tar is cut short":                    tarred[:strings.Index(tarred, "version.txt")-entryBytes+5],
		"more than 6 archives":                    deep,
		"a.txt: it is the output of kubectl":      zipOf(t, map[string]string{"a.txt": report["describe.yaml"]}),
		"it holds no object":                      zipOf(t, nil),
	} {
		if _, err := Read([]byte(packed)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v, want %s", err, want)
		}
	}
}

func TestAnEmptyFileIsNamed(t *testing.T) {
	got, err := Read([]byte(zipOf(t, map[string]string{"a.json": aCluster, "pod.yaml": "", "pod-events.yaml": "", "a.log": ""})))
	if must(t, err); !slices.Equal(got.Notes, []string{"These files are empty, so objects may be missing: pod.yaml."}) {
		t.Errorf("%q", got.Notes)
	}
}

func TestTheLimitCountsWhatIsUnpacked(t *testing.T) {
	const limit = 1 << 20
	padded := func(size int) string { return aCluster + strings.Repeat(" ", size-len(aCluster)) }
	most, many := padded(limit*3/5), map[string]string{}
	for i := range limit/entryBytes + 1 {
		many[strings.Repeat("a", i%50+1)+strings.Repeat("b", i/50)] = ""
	}
	twenty := map[string]string{}
	for i := range 20 {
		twenty[strings.Repeat("a", i+1)] = ""
	}
	for form, c := range map[string]struct {
		packed string
		fits   bool
	}{
		"a gzip at the limit": {gzipOf(t, padded(limit)), true},
		"a zip at the limit":  {zipOf(t, map[string]string{"a": padded(limit)}), true},
		"a tar.gz, once":      {gzipOf(t, tarOf(t, map[string]string{"a": most})), true},
		"a gzip":              {gzipOf(t, padded(limit+1)), false},
		"joined gzips":        {gzipOf(t, most) + gzipOf(t, most), false},
		"two members":         {zipOf(t, map[string]string{"a": most, "b.log": most}), false},
		"gzips in a zip":      {zipOf(t, map[string]string{"a.gz": gzipOf(t, most), "b.gz": gzipOf(t, most)}), false},
		"a gzip in a tar":     {tarOf(t, map[string]string{"a.gz": gzipOf(t, most), "b": most}), false},
		"many empty members":  {zipOf(t, many), false},
		"a long name, often":  {zipOf(t, map[string]string{strings.Repeat("a", 60_000): zipOf(t, twenty)}), false},
	} {
		if _, err := unpack([]byte(c.packed), limit); c.fits && err != nil || !c.fits && !errors.Is(err, ErrTooLarge) {
			t.Errorf("%s: %v", form, err)
		}
	}

	dir := t.TempDir()
	for _, name := range []string{"a.json", "b.json"} {
		must(t, errors.Join(os.WriteFile(filepath.Join(dir, name), nil, 0o600), os.Truncate(filepath.Join(dir, name), MaxBytes/2+1)))
	}
	if _, err := UnpackFolder(os.DirFS(dir)); !errors.Is(err, ErrTooLarge) {
		t.Errorf("a folder: %v", err)
	}
}

func TestABombCostsNoMoreThanTheLimit(t *testing.T) {
	const limit = 1 << 20
	zeros := gzipOf(t, string(make([]byte, limit)))
	var lying bytes.Buffer
	w := zip.NewWriter(&lying)
	header := zip.FileHeader{Name: "a", Method: zip.Deflate, UncompressedSize64: 10, CompressedSize64: uint64(len(zeros) - 18)}
	member, err := w.CreateRaw(&header)
	must(t, err)
	_, err = io.WriteString(member, zeros[10:len(zeros)-8]) // That is the gzip less its header and its checksum.
	must(t, errors.Join(err, w.Close()))
	for form, bomb := range map[string][]byte{"gzip": []byte(strings.Repeat(zeros, 500)), "a zip that understates": lying.Bytes()} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := unpack(bomb, limit)
		runtime.ReadMemStats(&after)
		if spent := after.TotalAlloc - before.TotalAlloc; err == nil || spent > 8*limit {
			t.Errorf("%s: %v, after %d bytes", form, err, spent)
		}
	}
}

func fuzzUnpack(f *testing.F, seeds ...string) {
	for _, seed := range seeds {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, packed []byte) {
		const limit = 1 << 18
		files, err := unpack(packed, limit)
		if err != nil {
			return
		}
		size := 0
		for _, file := range files {
			size += len(file.Content)
		}
		if size > limit {
			t.Errorf("it unpacks to %d bytes", size)
		}
		checkRead(t, files)
	})
}

var small = map[string]string{"a.json": aCluster, "b/c.yaml": aPod, "version.txt": report["version.txt"]}

func FuzzZip(f *testing.F) {
	fuzzUnpack(f, zipOf(f, small), zipOf(f, map[string]string{"a.zip": zipOf(f, small)}))
}

func FuzzTar(f *testing.F) { fuzzUnpack(f, tarOf(f, small)) }

func FuzzGzip(f *testing.F) { fuzzUnpack(f, gzipOf(f, aCluster), gzipOf(f, tarOf(f, small))) }

func FuzzFolder(f *testing.F) {
	for name, content := range report {
		f.Add(name, content)
	}
	f.Fuzz(func(t *testing.T, name, content string) {
		if !filepath.IsLocal(name) || filepath.Clean(name) != name || name == "." {
			return
		}
		if files, err := UnpackFolder(folderOf(map[string]string{"cluster.json": aCluster, name: content})); err == nil {
			checkRead(t, files)
		}
	})
}
