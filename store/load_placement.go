package store

import (
	"slices"

	"github.com/opslog/opslog/events/record"
)

// Nodes, volumes and quotas join a view only while they may explain something. So the
// decisions of a healthy Cluster name none, and a change to one costs most Clusters nothing.

const (
	tableUsers    = "user"     // kind, namespace and name of what is used; namespace, cluster, and kind and name of what uses it
	tableClosed   = "closed"   // what keeps pods from a Node, its name
	tableReserved = "reserved" // digest of a Cluster's UID, name of a restored volume that awaits one of its claims
)

// What can keep pods from a Node. Taints are listed apart, since a large pool may have one for good.
const closedForNow, closedByTaint = "now", "taint"

// maxNodes bounds the Nodes that a view holds for one purpose.
const maxNodes = 8

// anyNode stands for the Nodes that a pod without one may be kept from.
var anyNode = record.Ref{Kind: record.KindNode}

func quotasOf(namespace string) record.Ref {
	return record.Ref{Kind: record.KindQuota, Namespace: namespace}
}

// uses returns what a pod or a claim, which may be nil, depends on.
func uses(o *record.Object) record.Ref {
	switch {
	case o == nil || o.Gone || o.Cluster == "":
	case o.Pod != nil && o.Pod.Node != "":
		return record.Ref{Kind: record.KindNode, Name: o.Pod.Node}
	case o.Pod != nil && o.Pod.Unschedulable != nil:
		return anyNode
	case o.Claim != nil && o.Claim.Volume != "":
		return record.Ref{Kind: record.KindVolume, Name: o.Claim.Volume}
	}
	return record.Ref{}
}

func userKey(used record.Ref, cluster record.Key, user record.Ref) string {
	return refKey(tableUsers, used) + key(cluster.Namespace, cluster.Name, string(user.Kind), user.Name)
}

// PutPlacement keeps track of who uses which Node or volume, of the Nodes that are closed to pods, and of reserved volumes.
// old may be nil.
func (tx *Tx) PutPlacement(old, o *record.Object) {
	changedHands := old != nil && old.Cluster != o.Cluster
	if was, is := uses(old), uses(o); was != is || changedHands {
		if was.Kind != "" {
			tx.delete(userKey(was, old.Key(), old.Ref))
		}
		if is.Kind != "" {
			tx.setRow(userKey(is, o.Key(), o.Ref), o.Key())
		}
	}
	if was := closure(old); was != "" {
		tx.delete(key(tableClosed, was, old.Name))
	}
	if is := closure(o); is != "" {
		tx.setSeq(key(tableClosed, is, o.Name), o.Seq)
	}
	if was := reservedFor(old); was != "" {
		tx.delete(key(tableReserved, was, old.Name))
	}
	if is := reservedFor(o); is != "" {
		tx.setSeq(key(tableReserved, is, o.Name), o.Seq)
	}
}

func reservedFor(o *record.Object) string {
	if o == nil || o.Gone || o.Volume == nil {
		return ""
	}
	return o.Volume.Awaits.Cluster
}

func closure(o *record.Object) string {
	switch {
	case o == nil || o.Gone || o.Node == nil:
	case o.Node.Cordoned || o.Node.NotReady != nil || len(o.Node.Pressure) > 0:
		return closedForNow
	case len(o.Node.Taints) > 0:
		return closedByTaint
	}
	return ""
}

// PutWaits notes whether a Cluster waits for something that a quota may be keeping from it.
func (tx *Tx) PutWaits(cluster record.Key, waits []record.Wait) {
	entry := userKey(quotasOf(cluster.Namespace), cluster, record.Ref{})
	switch was, is := tx.get(entry) != nil, slices.ContainsFunc(waits, quotaMayExplain); {
	case is && !was:
		tx.setRow(entry, cluster)
	case was && !is:
		tx.delete(entry)
	}
}

func quotaMayExplain(w record.Wait) bool {
	return w.Reason == record.ReasonPodMissing || w.Reason == record.ReasonRefused
}

// Users returns the Clusters whose views may hold a Node, a volume or, with no op, a quota. One may come several times.
func (tx *Tx) Users(used record.Ref) []record.Key {
	switch used.Kind {
	case record.KindQuota:
		return rows[record.Key](tx, refKey(tableUsers, quotasOf(used.Namespace)))
	case record.KindNode:
		return append(rows[record.Key](tx, refKey(tableUsers, used)), rows[record.Key](tx, refKey(tableUsers, anyNode))...)
	}
	return rows[record.Key](tx, refKey(tableUsers, used))
}

// addPlacement adds what may keep a Cluster's pods from running, or from being made.
func (l *loader) addPlacement(cluster record.Key, members []*record.Object) {
	nodes, unplaced := map[string]bool{}, false
	for _, o := range members {
		switch used := uses(o); {
		case used == anyNode:
			unplaced = true
		case used.Kind == record.KindNode:
			nodes[used.Name] = nodes[used.Name] || !o.Pod.Ready
		}
	}
	// build sorts what this adds.
	for name, unready := range nodes {
		seq := l.tx.getSeq(key(tableShared, string(record.KindNode), "", name))
		if seq == 0 {
			continue
		}
		node := l.tx.ObjectAt(seq).Node
		if down := node != nil && node.NotReady != nil; down || unready {
			l.add(seq)
		}
	}
	if unplaced {
		l.addVolumes(members)
		l.addClosed(closedForNow)
		l.addClosed(closedByTaint)
	}
	// A dump is planned only once, so the first decision cannot leave the quotas to the next.
	if l.basis.Previous == 0 || l.tx.get(userKey(quotasOf(cluster.Namespace), cluster, record.Ref{})) != nil {
		l.basis.Objects = append(l.basis.Objects, l.tx.seqs(key(tableShared, string(record.KindQuota), cluster.Namespace))...)
	}
}

// addVolumes adds the volumes of the claims, and the Nodes that they are on.
func (l *loader) addVolumes(members []*record.Object) {
	for _, o := range members {
		used := uses(o)
		if used.Kind != record.KindVolume {
			continue
		}
		if volume := l.addShared(used.Kind, "", used.Name); volume != nil && volume.Volume != nil {
			nodes := volume.Volume.Nodes
			for _, name := range nodes[:min(len(nodes), maxNodes)] {
				l.addShared(record.KindNode, "", name)
			}
		}
	}
}

func (l *loader) addClosed(closure string) {
	left := maxNodes
	for _, value := range l.tx.scan(key(tableClosed, closure)) {
		l.basis.Objects = append(l.basis.Objects, l.tx.parseSeq(value))
		if left--; left == 0 {
			return
		}
	}
}
