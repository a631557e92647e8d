// Package informer watches Kubernetes, and hands records of what it sees to a sink.
//
// An informer may skip states, and promises no order between kinds. What it
// does promise: the sink learns the latest state of every watched object, and
// of every deletion, including those that happened while nobody watched.
//
// It is not a supported API.
package informer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"

	"github.com/opslog/opslog/events/convert"
	"github.com/opslog/opslog/events/record"
)

// Sink receives what the informers see. It is called from several goroutines.
type Sink interface {
	// Observe is given every object, changed or not, and every deletion. The
	// object's maps and bodies are shared and must not be changed. An error
	// fails Start; after Start, the call is repeated until it succeeds.
	Observe(ctx context.Context, o *record.Object) error
	// Known returns the objects of a kind that the sink takes to be live. Only
	// Ref, UID and Cluster are read. It is called before any Observe.
	Known(kind record.Kind) ([]*record.Object, error)
}

// Options says what to watch.
type Options struct {
	Config *rest.Config
	Kinds  []record.Kind
	// Namespaces is empty to watch them all.
	Namespaces []string
	Converter  *convert.Converter
	Sink       Sink
	Logger     *slog.Logger
}

// Informers is a running set of watches.
type Informers struct {
	converter *convert.Converter
	sink      Sink
	logger    *slog.Logger
	watchers  []*watcher
	subjects  subjects

	silence atomic.Pointer[SilenceError]
	started atomic.Bool
	cancel  context.CancelCauseFunc
	running sync.WaitGroup
}

// Start watches until ctx ends or Stop is called. It returns once the sink has
// been given every object that exists, and every deletion that it had missed.
func Start(ctx context.Context, opts Options) (*Informers, error) {
	if opts.Config == nil || opts.Converter == nil || opts.Sink == nil {
		return nil, errors.New("start informers: a config, a converter and a sink are required")
	}
	if slices.Contains(opts.Kinds, record.KindEvent) && !slices.Contains(opts.Kinds, record.KindCluster) {
		return nil, errors.New("start informers: Events can be watched only along with Clusters")
	}
	inf := &Informers{converter: opts.Converter, sink: opts.Sink, logger: cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))}
	inf.subjects.live = map[record.Ref]subject{}
	ctx, inf.cancel = context.WithCancelCause(logr.NewContextWithSlogLogger(ctx, inf.logger))
	err := inf.start(ctx, opts)
	if err == nil {
		inf.started.Store(true)
		// The sink may have refused an object just before that.
		err = context.Cause(ctx)
	}
	if err != nil {
		inf.Stop()
		return nil, err
	}
	return inf, nil
}

func (inf *Informers) start(ctx context.Context, opts Options) error {
	sources, err := newSources(opts.Config, opts.Kinds, opts.Namespaces)
	if err != nil {
		return err
	}
	known := map[record.Kind][]*record.Object{record.KindEvent: nil}
	scopes := map[record.Ref]*scope{}
	for _, src := range sources {
		if err := src.check(ctx); err != nil {
			return err
		}
		if _, asked := known[src.Kind]; !asked {
			if known[src.Kind], err = inf.sink.Known(src.Kind); err != nil {
				return fmt.Errorf("list the known objects of kind %s: %w", src.Kind, err)
			}
		}
		where := record.Ref{Kind: src.Kind, Namespace: src.namespace}
		if scopes[where] == nil {
			scopes[where] = newScope(src.namespace, known[src.Kind])
		}
		w, err := newWatcher(ctx, inf, src, scopes[where])
		if err != nil {
			return err
		}
		inf.watchers = append(inf.watchers, w)
	}
	for stage := range stages {
		watchers := slices.DeleteFunc(slices.Clone(inf.watchers), func(w *watcher) bool { return w.stage() != stage })
		for _, w := range watchers {
			inf.running.Go(func() { w.informer.RunWithContext(ctx) })
		}
		for _, w := range watchers {
			if err := w.catchUp(ctx); err != nil {
				return err
			}
		}
		for _, w := range watchers {
			if err := w.deliverMissed(ctx); err != nil {
				return err
			}
		}
	}
	if len(sources) > 0 {
		// Of the kinds that every mode watches, this one has the fewest objects.
		beat := max(0, slices.IndexFunc(sources, func(src source) bool { return src.Kind == record.KindCluster }))
		inf.running.Go(func() { inf.heartbeat(ctx, sources[beat]) })
	}
	return nil
}

const stages = 4

// stage orders the first lists. Messages are scrubbed of the secrets of the
// stages before, and Events are chosen by the objects that they are about.
func (s source) stage() int {
	switch {
	case s.Kind == record.KindEvent:
		return 3
	case s.Kind == record.KindOpsRequest:
		return 1
	case s.Conversion.Full, s.HasSecrets:
		return 0
	}
	return 2
}

// Healthy returns nil, or why the sink is falling behind Kubernetes.
func (inf *Informers) Healthy() error {
	if silence := inf.silence.Load(); silence != nil {
		return silence
	}
	for _, w := range inf.watchers {
		for _, trouble := range []*error{w.watchTrouble.Load(), w.sinkTrouble.Load()} {
			if trouble != nil {
				return *trouble
			}
		}
	}
	return nil
}

// Stop ends the watches, and returns once the sink is no longer being called.
func (inf *Informers) Stop() {
	inf.cancel(nil)
	inf.running.Wait()
}
