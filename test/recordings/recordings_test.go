// Package recordings reads the watch streams that test/realnode saved on a real kubelet.
// It holds why to them, and also the sandbox's node and the model.
package recordings

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	folder = "../realnode/testdata/recordings"
	suffix = ".jsonl.gz"
	// healthy is the recording of a whole roll in which no pod meets a fault.
	healthy = "killed-engine"
)

// An expectation says what a recording is of.
type expectation struct {
	// struck picks a version of the pod that the fault struck. By default that is the pod that was made last.
	struck func(*corev1.Pod) bool
	// reason and words are those of the wait on that pod. With no reason, no op waits.
	reason string
	words  []string
	// left is the object and reason of a wait of the Cluster itself, where the recording has no op and ends with the Cluster unwell.
	left string

	// stage does the same to a stand-in, whose pod is Ready.
	stage func(stage)
	// unsteady says that the last state of the pod depends on timing.
	unsteady bool
	// mayMiss has words of the states that a kubelet does not report every time, or that a recording may end before.
	mayMiss []string
}

var expectations = map[string]expectation{
	"oom": {
		reason: "CrashLoop", words: []string{"container etcd", "137", "OOMKilled"},
		stage: replaceUnder("out-of-memory"), unsteady: true, mayMiss: []string{"OOMKilled", "BackOff"},
	},
	"bad-image": {
		reason: "ImagePull", words: []string{"container etcd cannot pull", "etcd:v3.6.4"},
		stage: replaceUnder("image-pull"), mayMiss: []string{"ImagePull"},
	},
	"failing-probe": {reason: "NotReady", words: []string{"Readiness probe failed"}, stage: replaceUnder("never-ready")},
	"missing-secret": {
		reason: "CrashLoop", words: []string{"container tools cannot start", `secret "peers" not found`},
		stage: replaceUnder("missing-secret"),
	},
	"stopped-kubelet": {reason: "NotReady", words: []string{"Node is not ready"}, stage: func(s stage) { s.fault("node-lost") }},
	"eviction": {
		struck: func(pod *corev1.Pod) bool { return pod.Status.Reason == "Evicted" },
		left:   "Pod/meta-etcd-0 NotReady",
		stage:  evictAndDelete, unsteady: true, mayMiss: []string{"ContainerStatusUnknown"},
	},
	"drain": {
		struck: func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil },
		// It ends while the pod that was evicted before still proves itself, and the drained one comes after that.
		left:  "Pod/meta-etcd-0 NotReady",
		stage: func(s stage) { s.drain() },
	},
	healthy:               {stage: stage.replace},
	"resize":              {stage: func(s stage) { s.resize(s.last.Spec.Containers[0]) }},
	"foreground-deletion": {left: "Cluster/meta SpecMismatch", stage: func(stage) {}},
}

// A change is one line of a watch stream.
type change struct {
	Time   time.Time       `json:"time"`
	Type   string          `json:"type"`
	Object json.RawMessage `json:"object"`
}

type recording struct {
	expectation
	history
	stream []byte
	start  time.Time
	// life is the versions of the pod that the fault struck.
	life []version
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// forEach runs a test on every recording that there is.
func forEach(t *testing.T, test func(*testing.T, *recording)) {
	files, err := os.ReadDir(folder)
	if must(t, err); len(files) == 0 {
		t.Fatal("there are no recordings")
	}
	for _, file := range files {
		name := strings.TrimSuffix(file.Name(), suffix)
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, read(t, name))
		})
	}
}

func read(t *testing.T, name string) *recording {
	expected, known := expectations[name]
	if !known {
		t.Fatalf("add an expectation for the recording %s", name)
	}
	file, err := os.ReadFile(filepath.Join(folder, name+suffix))
	must(t, err)
	unzipped, err := gzip.NewReader(bytes.NewReader(file))
	must(t, err)
	r := &recording{expectation: expected}
	r.stream, err = io.ReadAll(unzipped)
	must(t, err)

	for line := range bytes.Lines(r.stream) {
		var c change
		var typed metav1.TypeMeta
		must(t, json.Unmarshal(line, &c))
		must(t, json.Unmarshal(c.Object, &typed))
		if r.start.IsZero() {
			r.start = c.Time
		}
		switch typed.Kind {
		case "Pod":
			var pod corev1.Pod
			must(t, json.Unmarshal(c.Object, &pod))
			r.addPod(t, &pod, c.Type == "DELETED")
		case "Event":
			var event corev1.Event
			must(t, json.Unmarshal(c.Object, &event))
			r.addEvent(&event)
		}
	}
	r.findLife(t)
	return r
}

func (r *recording) findLife(t *testing.T) {
	var struck *corev1.Pod
	for _, v := range r.versions {
		newest := struck == nil || v.pod.CreationTimestamp.After(struck.CreationTimestamp.Time)
		if r.struck == nil && newest {
			struck = v.pod
		} else if r.struck != nil && struck == nil && r.struck(v.pod) {
			struck = v.pod
		}
	}
	if struck == nil {
		t.Fatal("no pod of the recording shows its fault")
	}
	r.life = slices.DeleteFunc(slices.Clone(r.versions), func(v version) bool { return v.pod.UID != struck.UID })
}
