package dryrun

import (
	"testing"
	"time"

	"github.com/opslog/opslog/events/record"
)

func TestAPlanUsesTheDefinitionsThatTheClusterKeeps(t *testing.T) {
	s := newSite(t, "")
	opens := s.World.Now().UTC().Add(3 * time.Hour)
	window := opens.Format("15:04-") + opens.Add(time.Hour).Format("15:04 UTC")
	s.patch("alice", record.KindCluster, "c", "metadata: {annotations: {opslog.io/window: "+window+"}}")
	s.patch("alice", record.KindComponentVersion, "db", "[{op: add, path: /spec/releases/0/images/db, value: 'db:new'}]")
	const scaleOut = "horizontalScaling: {scaleOut: {replicaChanges: 1}}"
	equal(t, "the steps", steps(s.plan(scaleOut)), steps(newSite(t, "").plan(scaleOut)))
}
