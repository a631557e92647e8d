package ops

import (
	"testing"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/layout"
)

func TestRunsVersion(t *testing.T) {
	for _, test := range []struct {
		wanted, given, running string
		want                   bool
	}{
		{"db:2", "mirror.example/db:2", "db@sha256:2", true},
		{"db@sha256:2", "db@sha256:2", "db:2", true},
		{"db@sha256:2", "db:1", "db:1", false},
		{"db:2", "db@sha256:1", "db@sha256:1", false},
		{"db:2", "db:2", "db:1", false},
	} {
		c := &layout.Component{Spec: &appsv1.ClusterComponentSpec{}}
		c.Images = map[string]string{"db": test.wanted}
		pod := &record.Object{Pod: &record.Pod{Containers: []record.Container{{Name: "db", Image: test.given, RunningImage: test.running}}}}
		if got := runsVersion(c, pod); got != test.want {
			t.Errorf("%+v: got %t", test, got)
		}
	}
}

// With no ComponentVersions among the evidence a definition is known, and its images are not.
func TestAPodsLabelTellsItsVersionWhereNoImageIsKnown(t *testing.T) {
	c := &layout.Component{Spec: &appsv1.ClusterComponentSpec{ServiceVersion: "2.0.0"}}
	c.Def = &appsv1.ComponentDefinition{}
	for version, want := range map[string]bool{"1.0.0": false, "2.0.0": true} {
		pod := &record.Object{Labels: map[string]string{apis.LabelServiceVersion: version}, Pod: &record.Pod{}}
		if got := runsVersion(c, pod); got != want {
			t.Errorf("a pod of version %s: got %v", version, got)
		}
	}
}
