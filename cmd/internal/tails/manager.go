package tails

import (
	"context"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/opslog/opslog/cmd/internal/kube/kubeblocks"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain"
)

const (
	// managerPeriod is how long one reading of the manager's log serves every object.
	managerPeriod = 30 * time.Second
	managerLines  = 5000
	managerBytes  = 8 << 20
	// maxManagers allows for standbys, and for a rollout.
	maxManagers = 4
	maxEntries  = 20
	// maxEntryBytes bounds what is scrubbed of one entry. A longer one is dropped, not cut.
	maxEntryBytes = 64 << 10
)

var errNoManager = errors.New("KubeBlocks' manager was not found")

// manager is looked for in one namespace only. Anyone can give a pod its labels elsewhere, and write lines about others' objects.
type manager struct {
	namespace string
	mu        sync.Mutex
	// logs holds the latest reading, by the name of the container.
	logs map[string]*managerLog
}

type managerLog struct {
	entries map[key][]entry
	err     error
}

// A key names an object as the log does.
type key struct{ kind, namespace, name string }

// An entry is one message of a controller, which may have several lines.
type entry struct {
	time time.Time
	text string
	pod  *corev1.Pod
}

func (r *Reader) readManager(ctx context.Context, w want) (Tail, error) {
	container := kubeblocks.Container
	if w.object.Kind == record.KindBackup || w.object.Kind == record.KindRestore {
		container = kubeblocks.BackupContainer
	}
	log, about := r.managerLog(ctx, container), key{w.object.Kind.Name(), w.object.Namespace, w.object.Name}
	// An earlier object of this name may have been another tenant's.
	entries := slices.DeleteFunc(slices.Clone(log.entries[about]), func(e entry) bool {
		return e.time.Before(w.object.Created) || e.time.Before(w.at.Add(-explain.ManagerLookBack))
	})
	if len(entries) == 0 {
		return Tail{}, log.err
	}
	// One pod leads at a time, and the right to read is checked for one.
	last := slices.MaxFunc(entries, func(a, b entry) int { return a.time.Compare(b.time) })
	var scrubbed []string
	for _, e := range entries {
		if e.pod == last.pod {
			scrubbed = append(scrubbed, r.scrub(e.text))
		}
	}
	return Tail{
		Pod: types.NamespacedName{Namespace: last.pod.Namespace, Name: last.pod.Name}, PodCreated: last.pod.CreationTimestamp.Time,
		Tail: explain.Tail{Source: explain.TailManager, Container: container, Time: last.time,
			Lines: lastLines(strings.Join(scrubbed, "\n"), r.scrub)},
	}, nil
}

// managerLog reads the log, unless that was lately done or tried.
func (r *Reader) managerLog(ctx context.Context, container string) *managerLog {
	m := &r.manager
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.logs[container] == nil {
		log := &managerLog{entries: map[key][]entry{}}
		log.err = r.fill(ctx, log, container)
		m.logs[container] = log
		time.AfterFunc(managerPeriod, func() {
			m.mu.Lock()
			defer m.mu.Unlock()
			delete(m.logs, container)
		})
	}
	return m.logs[container]
}

func (r *Reader) fill(ctx context.Context, log *managerLog, container string) error {
	list, err := r.pods.Pods(r.manager.namespace).List(ctx, metav1.ListOptions{LabelSelector: kubeblocks.Selector})
	if err != nil {
		return err
	}
	pods := slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool {
		has := slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == container })
		return !has || pod.Status.Phase != corev1.PodRunning
	})
	if len(pods) == 0 {
		return errNoManager
	}
	var errs []error
	for i := range min(len(pods), maxManagers) {
		pod := &pods[i]
		text, _, err := r.stream(ctx, types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}, corev1.PodLogOptions{
			Container: container, Timestamps: true, TailLines: new(int64(managerLines)), LimitBytes: new(int64(managerBytes)),
		})
		if errs = append(errs, err); err == nil {
			log.add(pod, text)
		}
	}
	return errors.Join(errs...)
}

// consoleStart matches the time and the level with which an entry begins in zap's console format.
var consoleStart = regexp.MustCompile(`^\d[^\t ]*\t(?i:debug|info|warn|error|dpanic|panic|fatal|level\(-?\d+\))\t`)

// stackTrace is the same in every error of a controller, and would take most of a tail.
var stackTrace = regexp.MustCompile(`,"stacktrace":"(?:[^"\\]|\\.)*"}$`)

// add sorts the entries of a log by their objects. Each line begins with the kubelet's time.
//
// An entry is a line of JSON, or else begins with consoleStart and ends with a tab and JSON. Whatever else there is,
// such as a stack trace, is about no object.
func (l *managerLog) add(pod *corev1.Pod, text string) {
	var open []string
	for line := range strings.Lines(text) {
		stamp, line, _ := strings.Cut(strings.TrimRight(line, "\r\n"), " ")
		fields := line[strings.LastIndexByte(line, '\t')+1:]
		switch isJSON := fields == line && strings.HasPrefix(line, `{"level":`); {
		case isJSON:
			open = []string{stackTrace.ReplaceAllString(line, "}")}
		case consoleStart.MatchString(line):
			open = []string{line}
		case open != nil && fields != line:
			open = append(open, line)
		case open != nil:
			open, fields = append(open, line), ""
		default:
			continue
		}
		about, found := subject(fields)
		if !found {
			continue
		}
		at, err := time.Parse(time.RFC3339Nano, stamp)
		if whole := strings.Join(open, "\n"); err == nil && len(whole) <= maxEntryBytes {
			entries := append(l.entries[about], entry{time: at.UTC(), text: whole, pod: pod})
			l.entries[about] = entries[max(len(entries)-maxEntries, 0):]
		}
		open = nil
	}
}

// subject returns the object that was being reconciled. The fields that controller-runtime adds come first,
// and a message may repeat their names with other values.
func subject(fields string) (about key, found bool) {
	if !strings.HasPrefix(fields, "{") || !json.Valid([]byte(fields)) {
		return about, false
	}
	first := map[string]string{}
	decoder := json.NewDecoder(strings.NewReader(fields))
	_, _ = decoder.Token() // It is valid JSON, so this and the reads below cannot fail.
	for decoder.More() {
		var value any
		token, _ := decoder.Token()
		_ = decoder.Decode(&value)
		name, _ := token.(string)
		if _, repeated := first[name]; !repeated {
			first[name], _ = value.(string)
		}
	}
	if !strings.HasSuffix(first["controllerGroup"], ".kubeblocks.io") {
		return about, true
	}
	return key{first["controllerKind"], first["namespace"], first["name"]}, true
}
