package projector

import "github.com/opslog/opslog/events/record"

// work indexes a task, a Job or a Job's pod that has just been folded, and announces the Clusters whose views may hold it.
func (f *fold) work(o *record.Object) {
	switch {
	case o == nil:
	case o.Event != nil:
		if subject, known := f.tx.Object(o.Event.About); known && subject.Cluster == "" {
			f.touchServed(f.tx.ObjectAt(subject.Seq))
		}
	case o.Kind.Task(), o.Kind == record.KindJob, o.Kind == record.KindPod && o.Cluster == "":
		if row, _ := f.tx.Object(o.Ref); row.Seq == o.Seq {
			f.touchServed(f.tx.PutWork(o))
			f.touchServed(o)
		}
	}
}

func (f *fold) touchServed(o *record.Object) {
	for _, ref := range o.WorksFor {
		switch served, known := f.tx.Object(ref); {
		case known && served.Cluster != "":
			f.touch(served.Key())
		case known:
			f.touchServed(f.tx.ObjectAt(served.Seq))
		case ref.Kind != record.KindCluster && ref.Namespace != "":
			// An op may name a Job or a Backup that is not watched.
			f.opsIn = append(f.opsIn, ref.Namespace)
		}
	}
}
