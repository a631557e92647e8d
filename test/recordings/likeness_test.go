package recordings

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/opslog/opslog/test/sandbox"
)

func TestTheSandboxIsLikeTheRealNode(t *testing.T) {
	t.Parallel()
	box := sandbox.StartT(t)
	forEach(t, func(t *testing.T, r *recording) { checkLikeness(t, r, newSandboxNode(t, box, podName(t)), reported) })
}

func TestTheModelIsLikeTheRealNode(t *testing.T) {
	t.Parallel()
	forEach(t, func(t *testing.T, r *recording) { checkLikeness(t, r, newModelNode(t, podName(t)), summarized) })
}

func podName(t *testing.T) string {
	_, name, _ := strings.Cut(t.Name(), "/")
	return name
}

// A standIn plays the node for the pods of one name.
type standIn interface {
	create(*corev1.Pod)
	delete()
	drain()
	evict()
	resize(corev1.Container)
	fault(kind string)
	// await lets time pass until check passes.
	await(what string, check func(*history) error)
}

// A stage is a stand-in, with the last version of the recorded pod that it is to play.
type stage struct {
	standIn
	name string
	last *corev1.Pod
}

// start makes a pod with the containers of a recorded one.
func (s stage) start(like *corev1.Pod) {
	s.create(&corev1.Pod{
		TypeMeta:   like.TypeMeta,
		ObjectMeta: metav1.ObjectMeta{Name: s.name},
		Spec:       corev1.PodSpec{InitContainers: like.Spec.InitContainers, Containers: like.Spec.Containers},
	})
}

func (s stage) awaitPod(what string, holds func(version) bool) {
	s.await("the pod to be "+what, func(h *history) error {
		if len(h.versions) == 0 || !holds(h.versions[len(h.versions)-1]) {
			return errors.New("it is not")
		}
		return nil
	})
}

func (s stage) remove() {
	s.delete()
	s.awaitPod("gone", func(v version) bool { return v.Gone })
}

func (s stage) replace() {
	s.remove()
	s.start(s.last)
}

func replaceUnder(fault string) func(stage) {
	return func(s stage) {
		s.remove()
		s.fault(fault)
		s.start(s.last)
	}
}

func evictAndDelete(s stage) {
	s.evict()
	s.awaitPod("evicted", func(v version) bool { return v.Pod.Phase == corev1.PodFailed && v.Pod.Containers[0].Waiting == nil })
	s.remove()
}

// checkLikeness stages a recording's fault on a stand-in. That must pass through every state that the real pods did,
// through no other than those of a healthy roll, and end as the real pod ended.
func checkLikeness(t *testing.T, r *recording, node standIn, describe func(version) []string) {
	last := r.life[len(r.life)-1]
	s := stage{node, podName(t), last.pod}
	s.start(r.versions[slices.IndexFunc(r.versions, func(v version) bool { return v.Name == last.Name })].pod)
	s.awaitPod("Ready", func(v version) bool { return v.Pod.Ready })
	r.stage(s)

	recorded, ordinary := r.states(describe), read(t, healthy).states(describe)
	// The two states take turns, and a recording ends in either.
	ending := func(v version) string {
		return strings.ReplaceAll(strings.Join(describe(v), "\n"), "ErrImagePull", "ImagePullBackOff")
	}
	s.await("the states of the real pods", func(h *history) error {
		played := h.states(describe)
		if lacking := recorded.Difference(played); lacking.Len() > 0 {
			return fmt.Errorf("only the real node had\n%s", strings.Join(sets.List(lacking), "\n"))
		}
		if extra := slices.DeleteFunc(sets.List(played.Difference(recorded).Difference(ordinary)), r.canMiss); len(extra) > 0 {
			return fmt.Errorf("the real node never had\n%s", strings.Join(extra, "\n"))
		}
		if got, want := ending(h.versions[len(h.versions)-1]), ending(last); got != want && !r.unsteady {
			return fmt.Errorf("the pod ends as\n%s\nand the real one ended as\n%s", got, want)
		}
		return nil
	})
}

func (r *recording) canMiss(state string) bool {
	// A database that is quick to stop is gone before its probe has failed often enough.
	stopping := strings.Contains(state, "Running") && strings.Contains(state, "deleted")
	return stopping || slices.ContainsFunc(r.mayMiss, func(word string) bool { return strings.Contains(state, word) })
}
