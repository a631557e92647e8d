package simulation

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/opslog/opslog/apis"
	opslogv1 "github.com/opslog/opslog/apis/opslog/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/test/model"
)

const (
	author = "alice"
	// unselected is a Cluster that no OpsRollout asks for.
	unselected = "bystander"
)

var (
	rolloutRef   = model.Ref(record.KindOpsRollout, "patch")
	rolloutModes = []record.Mode{record.ModeStandalone, record.ModeOperate}
)

// rolloutScript is all that decides a run of an OpsRollout over several Clusters.
type rolloutScript struct {
	mode                      record.Mode
	clusters                  int
	canary, batch, tolerated  int
	soak                      time.Duration
	op                        fields
	listed, released, decoded bool
	debounce                  bool
	cues                      []rolloutCue
}

type rolloutCue struct {
	move rolloutMove
	at   time.Duration
	dice uint64
}

// rolloutMove is a move that may need to know of the OpsRollout.
type rolloutMove struct {
	name string
	play func(*rolloutRun, dice) string
}

func (s rolloutScript) String() string {
	return fmt.Sprintf("%d Clusters, canary %d, batch %d, soak %s, %d failures tolerated, listed: %t, op %s",
		s.clusters, s.canary, s.batch, s.soak, s.tolerated, s.listed, encode(s.op))
}

// target returns the ith Cluster. Every third is in another namespace.
func target(i int) record.Ref {
	return record.Ref{Kind: record.KindCluster, Namespace: []string{model.Namespace, model.Namespace, "other"}[i%3], Name: fmt.Sprint("c", i)}
}

func generateRollout(mode record.Mode, seed uint64) rolloutScript {
	d := newDice(seed, 11)
	s := rolloutScript{
		mode: mode, clusters: 3 + d.IntN(4), canary: pick(d, 0, 1, 1, 1, 2), batch: pick(d, 1, 2, 3), tolerated: pick(d, 0, 0, 1),
		soak: pick(d, 0, 0, 20*time.Second, time.Minute), listed: d.oneIn(4), released: !d.oneIn(5), decoded: seed%8 == 0, debounce: seed%4 == 1,
	}
	db := []any{fields{"componentName": "db"}}
	s.op = pick(d, fields{"type": "Restart", "restart": db}, fields{"type": "Restart", "restart": db}, fields{"type": "Stop"},
		fields{"type": "VerticalScaling", "verticalScaling": []any{fields{"componentName": "db", "limits": fields{"cpu": "2"}}}})
	if d.oneIn(2) {
		s.op["timeoutSeconds"] = 30
	}
	if d.oneIn(2) {
		s.op["ttlSecondsAfterSucceed"], s.op["ttlSecondsAfterUnsuccessfulCompletion"] = 1, 1
	}
	length := time.Duration(s.clusters) * (15*time.Second + s.soak/2)
	for _, moves := range [][]rolloutMove{rolloutInterventions, rolloutFaults} {
		for range d.IntN(5) {
			s.cues = append(s.cues, rolloutCue{pick(d, moves...), d.span(length), d.Uint64()})
		}
	}
	slices.SortStableFunc(s.cues, func(a, b rolloutCue) int { return cmp.Compare(a.at, b.at) })
	return s
}

func (s rolloutScript) manifest() fields {
	spec := fields{"canary": s.canary, "batch": s.batch, "maxFailures": s.tolerated, "soak": s.soak.String()}
	if s.listed {
		var requests []any
		for i := range s.clusters {
			requests = append(requests, fields{"namespace": target(i).Namespace, "clusterName": target(i).Name, "spec": s.op})
		}
		spec["requests"] = requests
	} else {
		spec["selector"], spec["template"] = fields{"matchLabels": fields{"tier": "gold"}}, fields{"spec": s.op}
		spec["namespaces"] = []string{model.Namespace, "other"}
	}
	if !s.released {
		spec["sites"], spec["after"] = []string{"first", "this", "last"}, "first"
	}
	metadata := fields{"name": rolloutRef.Name}
	return fields{"apiVersion": opslogv1.GroupVersion.String(), "kind": "OpsRollout", "metadata": metadata, "spec": spec}
}

// rolloutInterventions lists what people do while an OpsRollout runs.
var rolloutInterventions = []rolloutMove{
	{"pause", func(r *rolloutRun, d dice) string {
		r.after(d.span(2*time.Minute), func() { r.steer(apis.AnnotationPaused, "false") })
		return r.steer(apis.AnnotationPaused, "true")
	}},
	{"release", func(r *rolloutRun, _ dice) string { return r.steer(opslogv1.AnnotationReleased, "true") }},
	{"resume", func(r *rolloutRun, _ dice) string { return r.resumePast() }},
	{"end", func(r *rolloutRun, d dice) string {
		if r.rollout() == nil || d.oneIn(2) {
			return r.steer(apis.AnnotationAbort, "enough")
		}
		r.must(r.world.Delete(user, rolloutRef))
		return "deletes it"
	}},
	{"lose-right", func(r *rolloutRun, d dice) string {
		namespace := target(d.IntN(3)).Namespace
		if _, denied := r.deniedSince[namespace]; !denied {
			r.deniedSince[namespace] = r.now()
			r.after(time.Second+d.span(3*time.Minute), func() { delete(r.deniedSince, namespace) })
		}
		return namespace
	}},
	{"delete-cluster", func(r *rolloutRun, d dice) string {
		return r.deleteOne(pick(d, r.world.List(record.KindCluster)...))
	}},
	{"delete-op", func(r *rolloutRun, d dice) string {
		return r.deleteOne(pick(d, r.world.List(record.KindOpsRequest)...))
	}},
	{"abort-op", func(r *rolloutRun, d dice) string { return r.abortOp(pick(d, r.world.List(record.KindOpsRequest)...)) }},
}

// rolloutFaults adds a lost log, and a change that does harm, to the faults that one Cluster meets.
var rolloutFaults = append(sharedFaults(
	"crash-before-record", "crash-after-record", "crash-before-step", "crash-after-step", "stale-observations", "late-observations",
	"dropped-observations", "lost-reply", string(model.WriteRefused), string(model.Unreachable),
	string(model.CrashLoop), string(model.NeverReady)),
	rolloutMove{"lost-log", func(r *rolloutRun, d dice) string {
		r.loseLog(d.span(20 * time.Second))
		return "at once"
	}},
	rolloutMove{"lost-log-in-a-step", func(r *rolloutRun, d dice) string {
		r.deaths, r.diesWithLog = append(r.deaths, death{pick(d, model.BeforeStep, model.AfterStep), d.IntN(12), d.span(20 * time.Second)}), true
		return "at its next death"
	}},
	rolloutMove{"status-refused", func(r *rolloutRun, d dice) string {
		return r.lasting(d, model.Fault{Kind: model.WriteRefused, Of: record.KindOpsRollout}, func() {})
	}},
	rolloutMove{"bad-change", func(r *rolloutRun, d dice) string {
		pod := target(d.IntN(r.clusters)).Name + "-db-0"
		r.world.SetFault(model.Fault{Kind: model.ImagePull, Name: pod})
		r.after(3*time.Minute, func() { r.world.ClearFaults(model.ImagePull, pod) })
		return pod
	}},
)

func sharedFaults(names ...string) (moves []rolloutMove) {
	for _, name := range names {
		shared := faults[slices.IndexFunc(faults, func(m *move) bool { return m.name == name })]
		moves = append(moves, rolloutMove{name, func(r *rolloutRun, d dice) string { return shared.play(r.run, d) }})
	}
	return moves
}

func (r *rolloutRun) steer(annotation, value string) string {
	if r.rollout() == nil {
		return ""
	}
	r.must(r.world.Patch(user, rolloutRef, encode(fields{"metadata": fields{"annotations": fields{annotation: value}}})))
	return annotation + "=" + value
}

// resumePast does what opslog rollout resume does.
func (r *rolloutRun) resumePast() string {
	rollout := r.rollout()
	if rollout == nil || len(rollout.Status.StoppedAt) == 0 {
		return ""
	}
	passed := append(opslogv1.ResumedPast(rollout.Annotations), rollout.Status.StoppedAt...)
	return r.steer(opslogv1.AnnotationResumePast, strings.Join(passed, ","))
}

func (r *rolloutRun) deleteOne(o *record.Object) string {
	if o == nil {
		return ""
	}
	r.must(r.world.Delete(user, o.Ref))
	return o.String()
}

func (r *rolloutRun) abortOp(op *record.Object) string {
	if op == nil {
		return ""
	}
	r.must(r.world.Patch(user, op.Ref, encode(fields{"metadata": fields{"annotations": fields{apis.AnnotationAbort: "stuck"}}})))
	return op.Name
}
