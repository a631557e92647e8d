package explain

import (
	"slices"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/diagnose"
)

// addClusters adds to the items of a subject's ops what its Clusters wait for beyond them.
func (a *diagnoser) addClusters(subject Subject, items []Item) ([]Item, error) {
	var keys []record.Key
	if subject.Named() {
		_, key, err := subject.Resolve(a.tx)
		if err != nil {
			return nil, err
		}
		keys = append(keys, key)
	} else {
		keys = a.tx.Clusters(subject.Namespace)
	}
	opsOf := map[record.Key][]*Item{}
	for i, item := range items {
		key := record.Key{Namespace: item.Namespace, Name: item.Cluster}
		opsOf[key] = append(opsOf[key], &items[i])
	}
	var clusters []Item
	watched := a.tx.Epoch().Namespaces
	for _, key := range keys {
		row, found := a.tx.Object(record.Ref{Kind: record.KindCluster, Namespace: key.Namespace, Name: key.Name})
		// What was last decided in a namespace that is no longer watched may be long over.
		if unwatched := len(watched) > 0 && !slices.Contains(watched, key.Namespace); !found || row.Gone || unwatched {
			continue
		}
		memory := a.tx.LastDecision(key).Memory
		// Whoever reads a file may ask long after its last decision.
		current := slices.DeleteFunc(slices.Clone(memory.Waits), func(w record.Wait) bool { return diagnose.Expired(w, a.now) })
		waits := beyond(judge(current, "", "", a.now), opsOf[key])
		if len(waits) == 0 {
			continue
		}
		item, err := a.clusterItem(a.tx.ObjectAt(row.Seq), waits, memory)
		if err != nil {
			return nil, err
		}
		if subject.Op == "" {
			clusters = append(clusters, item)
		} else if op := &items[0]; op.Ending != nil && leftBehind(*op, item) {
			op.Waits, op.Risk, op.NeedsPerson = item.Waits, item.Risk, item.NeedsPerson
			op.Summary = "ended " + string(op.Phase) + ", and its Cluster waits: " + item.Summary
		}
	}
	return append(items, clusters...), nil
}

// beyond returns those of a Cluster's waits that are worth an item beside its ops'. An outage whose causes an op tells of joins that op.
func beyond(waits []Wait, ops []*Item) []Wait {
	ops = slices.DeleteFunc(slices.Clone(ops), func(op *Item) bool { return op.Ending != nil })
	if len(ops) == 0 {
		return waits
	}
	for _, op := range ops {
		waits = slices.DeleteFunc(waits, func(w Wait) bool { return slices.ContainsFunc(op.Waits, w.same) })
	}
	outages := slices.DeleteFunc(slices.Clone(waits), func(w Wait) bool { return !diagnose.Outage(w.Reason) })
	noteworthy := func(w Wait) bool {
		rule := diagnose.RuleOf(w.Reason)
		return !diagnose.Outage(w.Reason) && w.Reason != record.ReasonQueued && (w.NeedsPerson || !rule.Routine)
	}
	told := slices.DeleteFunc(ops, func(op *Item) bool { return !slices.ContainsFunc(op.Waits, Wait.ofPods) })
	if slices.ContainsFunc(waits, noteworthy) || len(outages) > 0 && len(told) == 0 {
		return waits
	}
	for _, op := range told {
		op.Waits = append(op.Waits, outages...)
	}
	return nil
}

func (w Wait) same(other Wait) bool { return w.Same(other.Wait) }

func (w Wait) ofPods() bool { return diagnose.OfMembers(w.Reason) }

func (w Wait) fault() bool { return diagnose.RuleOf(w.Reason).Fault() }

func (a *diagnoser) clusterItem(o *record.Object, waits []Wait, memory record.Memory) (Item, error) {
	item := newItem(record.KindCluster, Op{Namespace: o.Namespace, Name: o.Name, UID: o.UID, Cluster: o.Name,
		Progress: "-/-", Created: o.Created, Deleting: o.Terminating()})
	if cluster := record.As[appsv1.Cluster](o); cluster != nil {
		item.Phase = opsv1.OpsPhase(cluster.Status.Phase)
	}
	v, err := a.viewOf(o.Key())
	if err != nil {
		return item, err
	}
	item.Observed = v.Epoch.Mode != record.ModeStandalone
	item.Waits, item.Summary, item.Risk.Components = waits, waits[0].line(), members(v)
	if item.Trigger, err = trigger(a.tx, o, waits[0].Since, memory.Unsettled); err != nil {
		return item, err
	}
	// Nobody is left to see a fault through, unless the Cluster has asked for more time.
	unattended := item.abandoned() && waits[0].fault() && waits[0].TimeoutSeconds == nil
	item.NeedsPerson = unattended || slices.ContainsFunc(waits, needsPerson)
	item.Steps, err = underWay(a.tx, v, "")
	return item, err
}

// abandoned reports whether the last to change a Cluster was an op that failed or was aborted.
func (item Item) abandoned() bool { return item.Trigger != nil && item.Trigger.gaveUp != "" }

// leftBehind reports whether an op that has ended is the last to have changed a Cluster that is in trouble.
func leftBehind(op, cluster Item) bool {
	trouble := cluster.NeedsPerson || slices.ContainsFunc(cluster.Waits, Wait.fault)
	if !trouble || cluster.Trigger == nil {
		return false
	}
	return cluster.Trigger.OpUID == op.UID || cluster.Trigger.gaveUp == op.UID
}
