package projector_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/projector"
	"github.com/opslog/opslog/store"
	"github.com/opslog/opslog/store/pebble"
	"github.com/opslog/opslog/test/rig"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type chain []*record.Record

func (c *chain) add(r record.Record) uint64 {
	r.Log, r.Seq, r.Time = "test", uint64(len(*c)+1), rig.Start
	if r.Seq > 1 {
		r.Prev = (*c)[r.Seq-2].Hash
	}
	*c = append(*c, must(record.Decode(must(record.Encode(&r)))))
	return r.Seq
}

func observed(objects ...*record.Object) (c chain) {
	for _, o := range objects {
		c.add(record.Record{Observation: o})
	}
	return c
}

func folded(records []*record.Record) *store.Store {
	views := store.Memory()
	must(projector.Apply(views, records))
	return views
}

func dump(t *testing.T, views *store.Store) string {
	t.Helper()
	var text strings.Builder
	check(t, views.Dump(&text))
	return text.String()
}

// seeded returns a log in which few names are fought over by many UIDs and versions, out of order.
func seeded(random *rand.Rand, length int) (c chain) {
	var decision uint64
	for i := range length {
		version := max(1, i+random.IntN(30))
		uid := fmt.Sprint(version / 40)
		pod, op := rig.Pod("pod"+uid, version, fmt.Sprint(i)), rig.Op("op"+uid, version)
		pod.Name, pod.Cluster = fmt.Sprint("db-", random.IntN(3)), []string{"orders", "orders", "other", ""}[random.IntN(4)]
		pod.UID += pod.Name
		quota := &record.Object{Ref: record.Ref{Kind: record.KindQuota, Namespace: "demo", Name: "team"}, UID: uid, ResourceVersion: pod.ResourceVersion}
		o := []*record.Object{pod, pod, op, quota}[random.IntN(4)]
		switch random.IntN(12) {
		case 0:
			c.add(record.Record{Epoch: &record.Epoch{Mode: []record.Mode{record.ModeObserve, record.ModeStandalone}[i%2]}})
		case 1:
			c.add(record.Record{Command: &record.Command{Verb: record.CommandSubmit, Object: op}})
		case 2, 3:
			state := record.OpState{UID: op.UID, Status: opsv1.OpsRequestStatus{Phase: []opsv1.OpsPhase{opsv1.OpsRunning, opsv1.OpsSucceed}[i%2]}}
			decision = c.add(record.Record{Decision: &record.Decision{Cluster: rig.Cluster, Plan: record.Plan{Steps: []record.Step{{}}, Ops: []record.OpState{state}}}})
		case 4:
			if decision > 0 {
				c.add(record.Record{Outcome: &record.Outcome{Cluster: rig.Cluster, Decision: decision, Object: rig.GoneUnversioned(o)}})
			}
		case 5:
			c.add(record.Record{Observation: rig.Gone(o)})
		case 6, 7:
			event := &record.Event{About: pod.Ref, AboutUID: pod.UID, Reason: fmt.Sprint(i % 2), Last: rig.Start.Add(time.Duration(version) * time.Second)}
			c.add(record.Record{Observation: &record.Object{Ref: record.Ref{Kind: record.KindEvent}, Event: event}})
		default:
			c.add(record.Record{Observation: o})
		}
	}
	return c
}

func TestViewsDependOnlyOnTheLog(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			log, dir := seeded(random, 400), t.TempDir()
			onDisk, oneByOne := must(pebble.Open(dir)), store.Memory()
			defer func() { check(t, onDisk.Close()) }()
			for done := 0; done < len(log); {
				end := min(len(log), done+1+random.IntN(40))
				must(projector.Apply(onDisk, log[random.IntN(done+1):end]))
				for ; done < end; done++ {
					must(projector.Apply(oneByOne, log[done:done+1]))
				}
				if random.IntN(4) == 0 {
					check(t, onDisk.Close())
					onDisk = must(pebble.Open(dir))
				}
				atOnce := folded(log[:end])
				want, basis := dump(t, atOnce), must(atOnce.View(rig.Cluster)).Basis.All()
				for how, views := range map[string]*store.Store{"in Pebble with redeliveries": onDisk, "one by one": oneByOne} {
					if dump(t, views) != want || !slices.Equal(must(views.View(rig.Cluster)).Basis.All(), basis) {
						t.Fatalf("%d records folded %s differ from the same folded at once", end, how)
					}
				}
			}
		})
	}
}

func TestEveryChangeOfAViewIsAnnounced(t *testing.T) {
	views := store.Memory()
	var before []uint64
	for _, r := range seeded(rand.New(rand.NewPCG(9, 0)), 600) {
		touched := must(projector.Apply(views, chain{r}))
		after := must(views.View(rig.Cluster)).Basis.All()
		// An epoch wakes only Clusters that exist or have an open op, and this log has no Cluster.
		if !slices.Equal(before, after) && !slices.Contains(touched, rig.Cluster) && r.Epoch == nil {
			t.Fatalf("the view changed unannounced with %s", r.Raw)
		}
		before = after
	}
}

func TestABatchThatBreaksTheChainLeavesNothing(t *testing.T) {
	log := observed(rig.Pod("a", 1, ""), rig.Pod("a", 2, ""), rig.Pod("a", 3, ""), rig.Pod("a", 4, ""))
	fork := observed(rig.Pod("a", 1, ""), rig.Pod("b", 2, ""), rig.Pod("a", 3, ""))
	views := must(pebble.Open(t.TempDir()))
	defer views.Close()
	must(projector.Apply(views, log[:1]))
	before := dump(t, views)
	for name, batch := range map[string]chain{"gap": {log[1], log[3]}, "fork": {log[1], fork[2]}} {
		if _, err := projector.Apply(views, batch); !errors.Is(err, store.ErrDamaged) {
			t.Errorf("%s: %v", name, err)
		}
		if dump(t, views) != before {
			t.Errorf("%s: rows or the cursor moved", name)
		}
		err := views.Read(func(tx *store.Tx) error {
			_, err := tx.Record(2)
			return err
		})
		if !errors.Is(err, store.ErrNoRecord) {
			t.Errorf("%s: reading a record of the dropped batch: %v", name, err)
		}
	}
}

func permutations[T any](items []T, visit func([]T), chosen ...T) {
	if len(items) == 0 {
		visit(chosen)
	}
	for i, item := range items {
		permutations(slices.Delete(slices.Clone(items), i, i+1), visit, append(chosen, item)...)
	}
}

func TestANameEndsWithItsLatestOwnerInAnyOrder(t *testing.T) {
	old, next := rig.Pod("old", 1, ""), rig.Pod("next", 5, "follower")
	objects := []*record.Object{old, rig.Pod("old", 2, "leader"), rig.GoneUnversioned(old), rig.Gone(rig.Pod("old", 3, "")), rig.Pod("next", 4, ""), next}
	permutations(objects, func(order []*record.Object) {
		log := observed(order...)
		pods := must(folded(log).View(rig.Cluster)).All(record.KindPod)
		if len(pods) != 1 || pods[0].UID != next.UID || pods[0].ResourceVersion != next.ResourceVersion {
			t.Fatalf("the view holds %+v after\n%s", pods, dump(t, folded(log)))
		}
	})
}

func TestOpsThatShareANameKeepTheirOwnState(t *testing.T) {
	log := observed(rig.Op("first", 1))
	log.add(record.Record{Decision: &record.Decision{Cluster: rig.Cluster, Plan: record.Plan{
		Ops: []record.OpState{{UID: "first", Status: opsv1.OpsRequestStatus{Phase: opsv1.OpsSucceed}}},
	}}})
	log.add(record.Record{Observation: rig.Op("second", 3)})
	log.add(record.Record{Observation: rig.Gone(rig.Op("first", 2))})
	views := folded(log)
	if ops := must(views.View(rig.Cluster)).Ops; len(ops) != 1 || ops[0].Object.UID != "second" || ops[0].State != nil {
		t.Errorf("the view holds %+v; want only the second op, undecided", ops)
	}
	check(t, views.Read(func(tx *store.Tx) error {
		first, _ := tx.Op(rig.Cluster, "first")
		if named, _ := tx.OpNamed("demo", "restart"); named.UID != "second" || !first.Gone || first.Phase != opsv1.OpsSucceed {
			t.Errorf("the name leads to %+v, and the first op is %+v", named, first)
		}
		return nil
	}))
}

func TestFormat1Folds(t *testing.T) {
	var log chain
	for line := range bytes.Lines(must(os.ReadFile("../events/record/testdata/format-1.jsonl"))) {
		log = append(log, must(record.Decode(bytes.TrimSuffix(line, []byte("\n")))))
	}
	views := must(pebble.Open(t.TempDir()))
	defer views.Close()
	must(projector.Apply(views, log))
	v := must(views.View(rig.Cluster))
	if v.Cluster() == nil || v.Get(record.KindClaim, "data-orders-db-0") == nil || v.Deletion(record.KindPod, "orders-db-0") == nil || !v.Open() {
		t.Errorf("want the Cluster, its claim, its pod's deletion and an open decision; got %+v", v)
	}
	check(t, views.Read(func(tx *store.Tx) error {
		if op, _ := tx.OpNamed("demo", "restart"); op.Phase != opsv1.OpsCancelled || tx.Cursor().Seq != 16 {
			t.Errorf("at record %d the op is %+v", tx.Cursor().Seq, op)
		}
		return nil
	}))
}
