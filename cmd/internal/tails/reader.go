package tails

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain"
)

const (
	readTimeout = 10 * time.Second
	readsAtOnce = 4
	// More of a container's log is read than kept, so that the scrubber sees where a key begins.
	readLines = 200
	readBytes = 1 << 20
)

var errOtherRun = errors.New("the container has moved on since")

// Reader reads logs from Kubernetes. It is safe for concurrent use.
type Reader struct {
	pods    corev1client.PodsGetter
	scrub   func(string) string
	manager manager
}

// NewReader returns a Reader with a rate limit of its own, so that it holds up no other client.
func NewReader(config *rest.Config, managerNamespace string, scrub func(string) string) (*Reader, error) {
	config = rest.CopyConfig(config)
	config.RateLimiter, config.QPS, config.Burst = nil, 10, 30
	pods, err := corev1client.NewForConfig(config)
	return &Reader{pods: pods, scrub: scrub, manager: manager{namespace: managerNamespace, logs: map[string]*managerLog{}}}, err
}

// Once reads what bears on some waits, for a command that has no engine to ask.
func (r *Reader) Once(ctx context.Context, objects []*record.Object, waits []record.Wait, now time.Time) (kept Kept) {
	wants := slices.DeleteFunc(wanted(objects, waits), func(w want) bool {
		awaited := slices.ContainsFunc(waits, func(wait record.Wait) bool {
			return wait.Object == w.object.String() || slices.Contains(w.waits, wait.Object)
		})
		return !awaited || now.Before(w.due())
	})
	wants = wants[:min(len(wants), maxOfCluster)]
	tails, errs := make([]Tail, len(wants)), make([]error, len(wants))
	var reads errgroup.Group
	reads.SetLimit(readsAtOnce)
	for i, w := range wants {
		reads.Go(func() error {
			tails[i], errs[i] = r.read(ctx, w)
			return nil
		})
	}
	_ = reads.Wait() // Each error is its want's.
	for i, w := range wants {
		if errs[i] != nil {
			kept.Notes = append(kept.Notes, r.note(w, "You", errs[i]))
		} else if len(tails[i].Lines) > 0 {
			tails[i].Time = cmp.Or(tails[i].Time, now.UTC())
			kept.Tails = append(kept.Tails, tails[i])
		}
	}
	return kept
}

// note words a failure to read. It is shown to those who may not read the log too, so it quotes nothing.
func (r *Reader) note(w want, who string, err error) string {
	switch forbidden := apierrors.IsForbidden(err); {
	case errors.Is(err, errNoManager):
		return fmt.Sprintf("KubeBlocks' manager was not found in namespace %s, so its log is not shown; --manager-namespace names another.",
			r.manager.namespace)
	case forbidden && w.ofManager():
		return fmt.Sprintf("%s may not read the log of KubeBlocks' manager: that takes list on pods and get on pods/log in namespace %s.",
			who, r.manager.namespace)
	case forbidden:
		return fmt.Sprintf("%s may not read the logs of failed containers: that takes get on pods and pods/log.", who)
	case w.ofManager():
		return "The log of KubeBlocks' manager could not be read."
	}
	return fmt.Sprintf("The log of %s could not be read.", w.object)
}

// read returns a tail, which has no lines if the log has none.
func (r *Reader) read(ctx context.Context, w want) (tail Tail, err error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	if w.ofManager() {
		tail, err = r.readManager(ctx, w)
	} else {
		tail, err = r.readContainer(ctx, w)
	}
	tail.Object, tail.For, tail.Seq, tail.series = w.object.String(), w.waits, w.object.Seq, w.series()
	return tail, err
}

// readContainer looks at the pod before and after, since a log is asked for by name, and not by the pod's UID or by the run.
func (r *Reader) readContainer(ctx context.Context, w want) (Tail, error) {
	pod := types.NamespacedName{Namespace: w.object.Namespace, Name: w.object.Name}
	before, err := r.lastRun(ctx, w)
	if err != nil {
		return Tail{}, err
	}
	text, cut, err := r.stream(ctx, pod, corev1.PodLogOptions{
		Container: w.container, Previous: before.previous, TailLines: new(int64(readLines)), LimitBytes: new(int64(readBytes)),
	})
	if err != nil {
		return Tail{}, err
	}
	// A kubelet says so with status 200.
	if strings.HasPrefix(text, "unable to retrieve container logs for ") {
		return Tail{}, errors.New("the node no longer has it")
	}
	if after, err := r.lastRun(ctx, w); err != nil || after != before {
		return Tail{}, cmp.Or(err, errOtherRun)
	}
	lines := lastLines(text, r.scrub)
	if cut {
		lines = append(lines[max(len(lines)-maxLines+1, 0):], "[opslog: the lines after this were too long to read]")
	}
	return Tail{Pod: pod, PodUID: w.object.UID, PodCreated: w.object.Created,
		Tail: explain.Tail{Source: explain.TailContainer, Container: w.container, Running: w.running, Time: before.ended, Lines: lines}}, nil
}

// A run is a container's latest that has ended, or the present one if that is wanted.
// previous says that the container has gone on to another, or waits to.
type run struct {
	ended    time.Time
	restarts int32
	previous bool
}

func (r *Reader) lastRun(ctx context.Context, w want) (run, error) {
	pod, err := r.pods.Pods(w.object.Namespace).Get(ctx, w.object.Name, metav1.GetOptions{})
	if err != nil {
		return run{}, err
	}
	for _, status := range slices.Concat(pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses) {
		if status.Name != w.container || string(pod.UID) != w.object.UID {
			continue
		}
		if w.running && status.State.Running != nil {
			return run{restarts: status.RestartCount}, nil
		}
		exit := status.State.Terminated
		// An init container may have succeeded at its next try.
		previous := exit == nil || !exit.FinishedAt.Time.Equal(w.at)
		if previous {
			exit = status.LastTerminationState.Terminated
		}
		if !w.running && exit != nil {
			return run{ended: exit.FinishedAt.UTC(), restarts: status.RestartCount, previous: previous}, nil
		}
	}
	return run{}, errOtherRun
}

// stream reads a log. If that is cut at the limit of bytes, it drops the broken line, which could end in half a secret.
func (r *Reader) stream(ctx context.Context, pod types.NamespacedName, options corev1.PodLogOptions) (text string, cut bool, err error) {
	body, err := r.pods.Pods(pod.Namespace).GetLogs(pod.Name, &options).Stream(ctx)
	if err != nil {
		return "", false, err
	}
	defer body.Close()
	content, err := io.ReadAll(io.LimitReader(body, *options.LimitBytes))
	if cut = int64(len(content)) == *options.LimitBytes; cut {
		content = content[:bytes.LastIndexByte(content, '\n')+1]
	}
	return string(content), cut, err
}
