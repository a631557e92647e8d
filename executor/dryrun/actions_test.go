package dryrun

import (
	"testing"

	"github.com/opslog/opslog/events/record"
)

func TestAForecastShowsTheActionsThatMoveAShardsData(t *testing.T) {
	s := newSite(t, "{shards: 2, component: {replicas: 1}}")
	s.patch("alice", record.KindShardingDefinition, "db-shards", "spec: {lifecycleActions: null}")
	s.patch("alice", record.KindComponentDefinition, "db",
		"spec: {lifecycleActions: {postProvision: {exec: {command: [fill]}}, preTerminate: {exec: {command: [drain]}}}}")
	s.settle()
	s.restartIn(record.ModeObserve)
	contains(t, "a scale-in", steps(s.plan("horizontalScaling: {shards: 1}")), "edit c, preTerminate c-s-cd8, delete c-s-cd8-0")
	contains(t, "a scale-out", steps(s.plan("horizontalScaling: {shards: 3}")), "postProvision c-s-")
}
