package projector_test

import (
	"slices"
	"testing"

	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/projector"
	"github.com/opslog/opslog/test/rig"
)

func TestEveryKindJoinsViewsAsItsRowSays(t *testing.T) {
	for _, row := range kinds.All() {
		if row.View == kinds.OwnTable || row.View == kinds.OwnView {
			continue
		}
		for _, namespace := range []string{rig.Cluster.Namespace, "other"} {
			o := &record.Object{Ref: record.Ref{Kind: row.Kind, Name: "a"}, UID: "a"}
			if !row.ClusterScoped {
				o.Namespace, o.Cluster = namespace, rig.Cluster.Name
			}
			log := observed(rig.Op("op", 1), o)
			views := folded(log[:1])
			announced := slices.Contains(must(projector.Apply(views, log[1:])), rig.Cluster)
			joined := must(views.View(rig.Cluster)).Get(row.Kind, o.Name) != nil

			// Nothing here refers to the object.
			needsNoReference := row.View == kinds.ByLabel || row.View == kinds.ByScope || row.View == kinds.ByNamespace
			want := needsNoReference && o.Namespace != "other"
			if joined != want || joined && !announced {
				t.Errorf("a %s in namespace %q: in the view %t, want %t; announced %t", row.Kind, o.Namespace, joined, want, announced)
			}
		}
	}
}
