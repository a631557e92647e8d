package ops

import (
	"testing"
	"time"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/layout"
)

func TestRunsVersion(t *testing.T) {
	started := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	const nothing, labelled, restarted, recreated, unchanged = "", "labelled", "restarted", "recreated", "unchanged"
	for _, test := range []struct {
		wanted, given, running, also string
		want                         bool
	}{
		{"db:2", "mirror.example/db:2", "db@sha256:2", nothing, true},
		{"db:2", "db:2", "docker.io/library/db:2", nothing, true},
		{"db", "db", "localhost:5000/db:latest", nothing, true},
		{"db@sha256:2", "db@sha256:2", "db:2", nothing, true},
		{"db@sha256:2", "db@sha256:2", "sha256:9", nothing, true},
		{"db:2@sha256:2", "db:2@sha256:2", "docker.io/library/db@sha256:2", nothing, true},
		{"db:2", "db:2@sha256:2", "db:2", nothing, true},
		{"db:2", "db:1@sha256:1", "db:1", labelled, false},
		{"db@sha256:2", "db:1", "db:1", nothing, false},
		{"db@sha256:2", "db@sha256:2", "db@sha256:1", nothing, false},
		{"db:2", "db@sha256:1", "db@sha256:1", nothing, false},
		{"db:2", "db@sha256:2", "sha256:9", labelled, true},
		{"db:2", "db:2", "db:1", labelled, false},
		{"db:2", "db:2", "db:stable", restarted, true},
		{"db:2", "db:2", "db:stable", recreated, true},
		{"db:2", "db:2", "db:stable", unchanged, true},
		{"db:2", "db:1", "db:1", restarted, false},
	} {
		c := &layout.Component{Spec: &appsv1.ClusterComponentSpec{ServiceVersion: "2.0.0"}}
		c.Images = map[string]string{"db": test.wanted}
		before := map[string]string{"db": "db:1"}
		pod := &record.Object{Pod: &record.Pod{Containers: []record.Container{{Name: "db", Image: test.given, RunningImage: test.running}}}}
		switch test.also {
		case labelled:
			pod.Labels = map[string]string{apis.LabelServiceVersion: "2.0.0"}
		case restarted:
			pod.Pod.Containers[0].LastRun = &record.Run{Ended: started.Add(time.Second)}
		case recreated:
			pod.Created = started.Add(time.Second)
		case unchanged:
			before = c.Images
		}
		if got := runsVersion(c, pod, before, started); got != test.want {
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
		if got := runsVersion(c, pod, nil, time.Time{}); got != want {
			t.Errorf("a pod of version %s: got %v", version, got)
		}
	}
}
