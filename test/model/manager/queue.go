package manager

import (
	"slices"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/json"
)

const maxQueue = 20

// queued is an element of the queue, which is an annotation of the Cluster.
type queued struct {
	Name        string        `json:"name"`
	Type        opsv1.OpsType `json:"type"`
	InQueue     bool          `json:"inQueue,omitempty"`
	QueueBySelf bool          `json:"queueBySelf,omitempty"`
}

func (q queued) waitsFor(other queued) bool {
	bothShared := !q.QueueBySelf && !other.QueueBySelf
	sameQueue := bothShared || q.Type == other.Type
	return sameQueue && !other.InQueue && other.Name != q.Name
}

func (o *op) queue() (queue []queued) {
	if cluster := o.m.world.Get(o.clusterRef); cluster != nil && cluster.Annotations[apis.AnnotationOpsQueue] != "" {
		_ = json.Unmarshal([]byte(cluster.Annotations[apis.AnnotationOpsQueue]), &queue) // One that cannot be read is empty.
	}
	return queue
}

// place returns the op's index in the queue, or -1.
func (o *op) place() int {
	return slices.IndexFunc(o.queue(), func(q queued) bool { return q.Name == o.Name })
}

func (o *op) writeQueue(queue []queued) error {
	var value any
	if len(queue) > 0 {
		value = string(encode(queue))
	}
	return o.m.patchMetadata(o.m.world.Get(o.clusterRef), fields{"annotations": fields{apis.AnnotationOpsQueue: value}})
}

// enqueue lists the op, releases it if its turn has come, and reports whether it still waits.
func (o *op) enqueue() (waits bool, err error) {
	queue, i := o.queue(), o.place()
	switch {
	case i < 0:
		own := queued{Name: o.Name, Type: o.spec.Type, QueueBySelf: o.ownQueue}
		jumps := o.forced() && !o.spec.EnqueueOnForce
		own.InQueue = !jumps && slices.ContainsFunc(queue, own.waitsFor)
		return own.InQueue, o.writeQueue(append(queue, own))
	case !queue[i].InQueue:
		return false, nil
	// A forced op that was made to wait is released at its next pass all the same.
	case !o.spec.Force && slices.ContainsFunc(queue, queue[i].waitsFor):
		return true, nil
	}
	queue[i].InQueue = false
	return false, o.writeQueue(queue)
}

// dequeue takes the op off the queue. A failure at its head cancels all that wait.
func (o *op) dequeue() error {
	queue, i := o.queue(), o.place()
	if i < 0 {
		return nil
	}
	if err := o.writeQueue(slices.Delete(slices.Clone(queue), i, i+1)); err != nil || i > 0 || o.status.Phase != opsv1.OpsFailed {
		return err
	}
	for _, q := range queue[1:] {
		if other := o.other(q.Name); q.InQueue && other != nil {
			other.condition("Cancelled", true, "CancelByController", "KubeBlocks cancelled it, since the op "+o.Name+" failed.")
			if err := other.moveTo(opsv1.OpsCancelled); err != nil {
				return err
			}
		}
	}
	return nil
}

// earlier returns the unfinished ops that are ahead in the queue.
func (o *op) earlier() (ops []*op) {
	for _, q := range o.queue()[:max(0, o.place())] {
		if other := o.other(q.Name); other != nil && other.opType != nil && !other.status.Phase.Final() {
			ops = append(ops, other)
		}
	}
	return ops
}
