package draft

import (
	"testing"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store/view"
)

func TestTheReadOfAClusterSaysNothingOfItsNamesake(t *testing.T) {
	read := func(namespace string) record.Step {
		return record.Step{Verb: record.VerbRead, Target: record.Ref{Kind: record.KindCluster, Namespace: namespace, Name: "a"}}
	}
	d := &Draft{View: &view.View{Results: []view.Result{{Step: read("ours"), Outcome: &record.Outcome{}}}}}
	if ours, theirs := d.Succeeded(read("ours")), d.Succeeded(read("theirs")); !ours || theirs {
		t.Errorf("ours counts as read: %t, and theirs: %t", ours, theirs)
	}
}
