package history

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/opslog/opslog/cmd/internal/cli/console"
	"github.com/opslog/opslog/executor/explain"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type result struct {
	stdout, stderr string
	status         int
}

func (r result) String() string {
	if r.status != 0 {
		return fmt.Sprintf("%s%sexit status %d\n", r.stdout, r.stderr, r.status)
	}
	return r.stdout + r.stderr
}

func opslog(ctx context.Context, stdin []byte, args ...string) result {
	root := &cobra.Command{Use: "opslog", SilenceErrors: true, SilenceUsage: true}
	root.AddCommand(Commands()...)
	var stdout, stderr strings.Builder
	root.SetIn(bytes.NewReader(stdin))
	root.SetOut(&stdout)
	root.SetErr(&stderr)
	root.SetArgs(args)
	err := root.ExecuteContext(ctx)
	if err != nil {
		fmt.Fprintln(&stderr, err)
	}
	return result{stdout.String(), stderr.String(), console.ExitCode(err)}
}

// ask runs a command that must succeed, and decodes its JSON.
func ask[T any](t testing.TB, stdin []byte, args ...string) (answer T) {
	t.Helper()
	r := opslog(t.Context(), stdin, append(args, "-o", "json")...)
	if r.status != 0 {
		t.Fatalf("%v: %s", args, r)
	}
	must(t, json.Unmarshal([]byte(r.stdout), &answer))
	return answer
}

// A scene plays the API server: it applies merge patches, and keeps what a watch would print.
type scene struct {
	t       testing.TB
	now     time.Time
	version int
	objects map[string]*unstructured.Unstructured
	stream  []byte
}

// newScene plays files of testdata, a minute apart.
func newScene(t testing.TB, files ...string) *scene {
	s := &scene{t: t, now: time.Date(2026, 1, 31, 9, 0, 0, 0, time.UTC), objects: map[string]*unstructured.Unstructured{}}
	s.play(files...)
	return s
}

func (s *scene) play(files ...string) {
	for _, file := range files {
		text, err := os.ReadFile(filepath.Join("testdata", file+".yaml"))
		must(s.t, err)
		s.see(time.Minute, string(text))
	}
}

// see applies documents. NOW is the time, "gone: true" deletes, and an Event gets the UID of its object.
func (s *scene) see(after time.Duration, documents string) {
	s.now = s.now.Add(after)
	for document := range strings.SplitSeq(strings.ReplaceAll(documents, "NOW", `"`+explain.Stamp(s.now)+`"`), "\n---\n") {
		patch, err := yaml.YAMLToJSON([]byte(document))
		must(s.t, err)
		u := &unstructured.Unstructured{}
		must(s.t, json.Unmarshal(patch, &u.Object))
		s.version++
		key, verb := u.GetKind()+"/"+u.GetName(), "MODIFIED"
		if s.objects[key] == nil {
			s.objects[key], verb = s.blank(u), "ADDED"
		}
		base, err := json.Marshal(s.objects[key].Object)
		must(s.t, err)
		merged, err := jsonpatch.MergePatch(base, patch)
		must(s.t, err)
		must(s.t, u.UnmarshalJSON(merged))
		u.SetResourceVersion(fmt.Sprint(s.version))
		if s.objects[key] = u; u.Object["gone"] != nil {
			delete(s.objects, key)
			verb = "DELETED"
		}
		line, err := json.Marshal(map[string]any{"type": verb, "time": s.now, "object": u.Object})
		must(s.t, err)
		s.stream = append(append(s.stream, line...), '\n')
	}
}

func (s *scene) blank(patch *unstructured.Unstructured) *unstructured.Unstructured {
	u := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "metadata": map[string]any{
		"namespace": "prod", "uid": fmt.Sprint("uid-", s.version), "creationTimestamp": explain.Stamp(s.now),
	}}}
	u.SetLabels(map[string]string{"app.kubernetes.io/managed-by": "kubeblocks", "app.kubernetes.io/instance": "meta", "apps.kubeblocks.io/component-name": "etcd"})
	if about, ok := patch.Object["involvedObject"].(map[string]any); ok {
		subject := s.objects[fmt.Sprint(about["kind"], "/", about["name"])]
		u.Object["involvedObject"] = map[string]any{"namespace": "prod", "uid": string(subject.GetUID())}
		u.Object["type"], u.Object["firstTimestamp"], u.Object["lastTimestamp"] = "Warning", explain.Stamp(s.now), explain.Stamp(s.now)
	}
	return u
}

// dump is kubectl get -o yaml, of these kinds or of all.
func (s *scene) dump(kinds ...string) []byte {
	var items []any
	for _, key := range slices.Sorted(maps.Keys(s.objects)) {
		if len(kinds) == 0 || slices.Contains(kinds, s.objects[key].GetKind()) {
			items = append(items, s.objects[key].Object)
		}
	}
	text, err := yaml.Marshal(map[string]any{"apiVersion": "v1", "kind": "List", "items": items})
	must(s.t, err)
	return text
}

// TestScenes runs the scripts in testdata/scenes; -rewrite renews their output.
//
//	scene FILE...         start again, and play these files of testdata
//	see [after=DURATION]  apply the documents that follow
//	stream                run the command that follows on the watch stream so far
//	dump [KIND...]        run it on a dump
//
// Lines after a command are its --what-if.
func TestScenes(t *testing.T) {
	datadriven.Walk(t, "testdata/scenes", func(t *testing.T, path string) {
		var s *scene
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			var words []string
			for _, arg := range d.CmdArgs {
				words = append(words, arg.Key)
			}
			switch d.Cmd {
			case "scene":
				s = newScene(t, words...)
				return ""
			case "see":
				after := time.Second
				d.MaybeScanArgs(t, "after", &after)
				s.see(after, d.Input)
				return ""
			}
			file := s.stream
			if d.Cmd == "dump" {
				file = s.dump(words...)
			}
			line, whatIf, _ := strings.Cut(d.Input, "\n")
			args := append(strings.Fields(line), "--from", "-")
			if whatIf != "" {
				patch := filepath.Join(t.TempDir(), "patch.yaml")
				must(t, os.WriteFile(patch, []byte(whatIf), 0o600))
				args = append(args, "--what-if", patch)
			}
			// A blank line would end the expected output.
			return strings.ReplaceAll(opslog(t.Context(), file, args...).String(), "\n\n", "\n.\n")
		})
	})
}
