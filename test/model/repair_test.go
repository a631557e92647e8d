package model_test

import (
	"testing"
	"time"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/test/model"
)

func TestAPodThatKeepsEndingCostsBoundedRecords(t *testing.T) {
	for _, fault := range []model.FaultKind{model.EndsFailed, model.EndsSucceeded} {
		t.Run(string(fault), func(t *testing.T) {
			e := etcd(t)
			e.World.SetFault(model.Fault{Kind: fault, Name: "meta-etcd-1"})
			must(t, e.Run(time.Hour))

			records, mark := len(e.Log), len(e.World.Journal())
			must(t, e.Run(time.Hour))
			if replaced := len(e.World.Journal()[mark:].Of(record.KindPod, model.Deleted)); replaced != 12 {
				t.Errorf("the pod was replaced %d times in the second hour, want once in five minutes", replaced)
			}
			if n := len(e.Log) - records; n > 300 {
				t.Errorf("the second hour cost %d records", n)
			}
		})
	}
}
