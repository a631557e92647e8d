package recordings

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/opslog/opslog/deploy"
	"github.com/opslog/opslog/events/dump"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/executor/replay"
)

func TestWhy(t *testing.T) {
	t.Parallel()
	forEach(t, func(t *testing.T, r *recording) {
		file, err := dump.Read(append(definitions(t, r), r.stream...))
		must(t, err)
		views, err := replay.Play(t.Context(), file)
		must(t, err)
		answer, err := explain.Why(views, explain.Subject{}, explain.Clock{Now: file.Latest, NowSource: explain.NowFile})
		must(t, err)
		if r.left != "" {
			left := func(w explain.Wait) bool { return w.Object+" "+string(w.Reason) == r.left }
			if len(answer.Items) != 1 || !slices.ContainsFunc(answer.Items[0].Waits, left) {
				t.Errorf("the Cluster is not left with %s: %+v", r.left, answer.Items)
			}
			return
		}
		if r.reason == "" {
			if len(answer.Items) > 0 || len(answer.Failed) > 0 {
				t.Errorf("these ops wait: %+v\nand these have failed: %+v", answer.Items, answer.Failed)
			}
			return
		}
		if len(answer.Items) != 1 {
			t.Fatalf("not one op waits: %+v", answer.Items)
		}

		// What the op's status says is only the answer of the engine that was recorded.
		waits, object := answer.Items[0].Waits, "Pod/"+r.life[0].Name
		i := slices.IndexFunc(waits, func(w explain.Wait) bool {
			return w.Object == object && !strings.HasPrefix(w.Detail, "its status says")
		})
		if i < 0 || string(waits[i].Reason) != r.reason {
			t.Fatalf("the op does not wait for %s as %s: %+v", object, r.reason, waits)
		}
		for _, word := range r.words {
			if !strings.Contains(waits[i].Detail, word) {
				t.Errorf("%q is not in %q", word, waits[i].Detail)
			}
		}
		for _, w := range waits {
			if r.serves(w.Object) {
				t.Errorf("the op waits for a pod that is Ready: %+v", w)
			}
		}
	})
}

// serves reports whether an object is a pod that the fault spared, and that is Ready at the end.
func (r *recording) serves(object string) bool {
	for _, v := range slices.Backward(r.versions) {
		if object == "Pod/"+v.Name {
			return v.Pod.Ready && v.Name != r.life[0].Name
		}
	}
	return false
}

// definitions returns etcd's shipped definitions, as the first lines of a recording.
func definitions(t *testing.T, r *recording) []byte {
	manifests, err := fs.ReadFile(deploy.Definitions, "etcd.yaml")
	must(t, err)
	var lines bytes.Buffer
	for decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(manifests)); ; {
		var definition unstructured.Unstructured
		err := decoder.Decode(&definition)
		if errors.Is(err, io.EOF) {
			return lines.Bytes()
		}
		must(t, err)
		definition.SetUID(types.UID(definition.GetKind() + definition.GetName()))
		object, err := definition.MarshalJSON()
		must(t, err)
		must(t, json.NewEncoder(&lines).Encode(change{r.start, "ADDED", object}))
	}
}
