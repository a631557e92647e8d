package history

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/opslog/opslog/cmd/internal/cli/source"
	"github.com/opslog/opslog/cmd/internal/client"
	"github.com/opslog/opslog/cmd/internal/kube/kubeblocks"
	"github.com/opslog/opslog/cmd/internal/kube/kubeconfig"
	"github.com/opslog/opslog/cmd/internal/tails"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain"
)

const (
	// What why shows of a tail.
	containerLines = 6
	managerLines   = 3
	// logsTimeout is all the time that why spends on logs, so that a dead node does not hold up the answer.
	logsTimeout = 10 * time.Second
)

// A logFinder gets the tails for the items of an answer, and collects what there is to say of those that it cannot.
type logFinder struct {
	src     *source.Source
	flags   *source.Flags
	manager kubeblocks.Namespace
	reader  *tails.Reader
	notes   []string
}

func (f *logFinder) find(ctx context.Context, item explain.Item, now time.Time) explain.Logs {
	if len(item.Waits) == 0 || (!f.src.Live && !f.src.Direct) {
		return explain.Logs{}
	}
	logs, err := f.ask(ctx, item, now)
	// An engine of an earlier release has no such route.
	if err != nil && !client.IsNotFound(err) {
		logs.Note = fmt.Sprintf("Logs are not shown: %v.", err)
	}
	explicable := slices.ContainsFunc(item.Waits, func(w explain.Wait) bool { return tails.MayExplain(w.Wait, now) })
	if explicable && !slices.Contains(f.notes, logs.Note) {
		f.notes = append(f.notes, logs.Note)
	}
	return logs
}

func (f *logFinder) ask(ctx context.Context, item explain.Item, now time.Time) (explain.Logs, error) {
	subject := explain.Subject{Namespace: item.Namespace, Cluster: item.Cluster}
	if !f.src.Direct {
		api := *f.src.Client
		if item.Site != "" {
			api.Site = item.Site
		}
		return api.Logs(ctx, subject)
	}
	if f.reader == nil {
		config, err := kubeconfig.Load(f.flags.Kube())
		if err == nil {
			f.reader, err = tails.NewReader(config, string(f.manager), f.src.Scrub)
		}
		if err != nil {
			return explain.Logs{}, err
		}
	}
	moment, err := f.src.Moment(context.WithoutCancel(ctx), subject, explain.Point{}, nil)
	var objects []*record.Object
	for _, seen := range moment.Objects {
		objects = append(objects, seen.Object)
	}
	var waits []record.Wait
	for _, w := range item.Waits {
		waits = append(waits, w.Wait)
	}
	return f.reader.Once(ctx, objects, waits, now).Logs(), err
}

// reconcileFields are those that controller-runtime adds to every line, to name the object.
var reconcileFields = regexp.MustCompile(`"controller": ?"[^"]*", ?"controllerGroup":.*?"reconcileID": ?"[^"]*"(?:, ?)?`)

// tail prints the last lines. Each has a mark, so that none can pass for a part of the answer.
func (p printer) tail(t explain.Tail) {
	count, pod := containerLines, t.Object
	if t.PodGone {
		pod = "an earlier " + pod
	}
	switch {
	case t.Source == explain.TailManager:
		count = managerLines
		p.field("  log", "KubeBlocks' manager, about %s:", t.Object)
	case t.Running:
		p.field("  log", "container %s of %s, which ran unready at %s:", t.Container, pod, explain.Stamp(t.Time))
	default:
		p.field("  log", "container %s of %s, until it ended at %s:", t.Container, pod, explain.Stamp(t.Time))
	}
	for _, line := range t.Lines[max(len(t.Lines)-count, 0):] {
		if t.Source == explain.TailManager {
			line = strings.TrimSuffix(reconcileFields.ReplaceAllString(line, ""), "\t{}")
		}
		p.command("", "| "+strings.ReplaceAll(line, "\t", "  "))
	}
}
