package dumper

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/opslog/opslog/events/dump"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/executor/replay"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func waitsIn(t *testing.T, r *dump.Recording) (waits []string) {
	views, err := replay.Play(t.Context(), r)
	must(t, err)
	answer, err := explain.Why(views, explain.Subject{}, explain.Clock{Now: r.Latest})
	must(t, err)
	for _, item := range answer.Items {
		for _, w := range item.Waits {
			waits = append(waits, fmt.Sprintln(item.Name, w.Reason, w.Object, w.Since, w.Detail, w.Next))
		}
	}
	return waits
}

// The causes of these reports, which are outside data, lie in Nodes, volumes, Jobs and definitions.
func TestWhatIsLeftOutChangesNoAnswer(t *testing.T) {
	reports, _ := filepath.Glob("../../../../../shared/corpus/reports/*.yaml")
	if len(reports) == 0 {
		t.Skip("outside data is absent")
	}
	for _, report := range reports {
		file, err := os.ReadFile(report)
		must(t, err)
		read, err := dump.Read(file)
		must(t, err)
		// These are of KubeBlocks 0.9, which dump cannot list.
		if len(read.Notes) > 0 {
			continue
		}
		var objects []*record.Object
		clusters := sets.New[record.Key]()
		for _, e := range read.Entries {
			if objects = append(objects, e.Object); e.Object.Kind == record.KindCluster || e.Object.Kind == record.KindOpsRequest {
				clusters.Insert(e.Object.Key())
			}
		}
		all := dump.Snapshot(objects, read.Kinds, read.Latest)
		viewed, err := inViews(t.Context(), all, clusters)
		must(t, err)
		file, err = dump.Saved{Taken: read.Latest, Kinds: read.Kinds, Objects: choose(objects, clusters, viewed)}.Encode()
		must(t, err)
		saved, err := dump.Read(file)
		must(t, err)
		if got, want := waitsIn(t, saved), waitsIn(t, all); len(want) == 0 || !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", filepath.Base(report), got, want)
		}
	}
}
