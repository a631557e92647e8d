package dryrun

import (
	"fmt"
	"testing"

	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/test/model"
)

func TestPlanOfARebuildInPlace(t *testing.T) {
	s := newSite(t, "")
	const request = "rebuildFrom: {inPlace: true, instances: [{name: %s}]}"
	contains(t, "the leader", s.plan("force: true\n"+fmt.Sprintf(request, "c-db-0")).Failure, "switch over first")
	s.World.SetFault(model.Fault{Kind: model.NeverReady, Name: "c-db-1"})
	s.settle()
	for _, mode := range []record.Mode{record.ModeStandalone, record.ModeOperate} {
		s.restartIn(mode)
		p := s.plan(fmt.Sprintf(request, "c-db-1"))
		equal(t, "failure", p.Failure, "")
		equal(t, "steps", steps(p), "edit c, delete data-c-db-1, delete c-db-1, create data-c-db-1, create c-db-1")
		equal(t, "claims", p.DeletedClaims, "[data-c-db-1]")
	}
}

func TestPlanOfOpsFromABackup(t *testing.T) {
	s := newSite(t, "")
	s.must(s.World.Apply("alice", []byte(`
apiVersion: dataprotection.kubeblocks.io/v1alpha1
kind: ActionSet
metadata: {name: copy}
spec: {restore: {prepareData: {image: copy}}}
---
apiVersion: dataprotection.kubeblocks.io/v1alpha1
kind: Backup
metadata: {name: monday, labels: {dataprotection.kubeblocks.io/backup-type: Full}}`)))
	status := `{"status": {"phase": "Completed", "backupMethod": {"actionSetName": "copy", "targetVolumes": {"volumes": ["data"]}}}}`
	backup := model.Ref(record.KindBackup, "monday")
	s.must(s.World.Write("alice", record.Step{Verb: record.VerbStatus, Target: backup, Body: []byte(status)}))
	const (
		rebuild  = "force: true\nrebuildFrom: {inPlace: true, backupName: monday, instances: [{name: c-db-1}]}"
		scaleOut = "horizontalScaling: {scaleOut: {replicaChanges: 2, fromBackup: {name: %s}}}"
	)
	contains(t, "standalone", s.plan(rebuild).Failure, "runs in operate mode")

	s.Epoch.Kinds = kinds.Watched(record.ModeOperate)
	s.restartIn(record.ModeOperate)
	p := s.plan(rebuild)
	equal(t, "steps", steps(p), "create (new), patch (new), delete data-c-db-1, delete c-db-1")
	equal(t, "claims", p.DeletedClaims, "[data-c-db-1]")
	p = s.plan(fmt.Sprintf(scaleOut, "monday"))
	equal(t, "steps", steps(p), "create (new), create (new), edit c")
	contains(t, "the edit", p.Steps[len(p.Steps)-1].Why, "replicas: 5")
	contains(t, "no backup", s.plan(fmt.Sprintf(scaleOut, "sunday")).Failure, "Backup sunday does not exist")
}
