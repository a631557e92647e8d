// Package engine wires informers, log, projector and executor into one process.
package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"time"

	"k8s.io/client-go/rest"

	"github.com/opslog/opslog/cmd/internal/datadir"
	"github.com/opslog/opslog/cmd/internal/kube/kubeblocks"
	"github.com/opslog/opslog/cmd/internal/kube/kubeconfig"
	"github.com/opslog/opslog/cmd/internal/notify"
	"github.com/opslog/opslog/cmd/internal/release"
	"github.com/opslog/opslog/cmd/internal/server/admission"
	"github.com/opslog/opslog/cmd/internal/server/auth"
	"github.com/opslog/opslog/cmd/internal/server/metrics"
	"github.com/opslog/opslog/cmd/internal/tails"
	"github.com/opslog/opslog/events/convert"
	"github.com/opslog/opslog/events/log"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/audit"
	"github.com/opslog/opslog/executor/kube"
)

// Options says what an engine does, and where.
type Options struct {
	datadir.Folder
	Mode          record.Mode
	Listen        string
	MetricsListen string
	Access        auth.Options
	Kube          *rest.Config
	InstallCRDs   bool
	// InstallOpsRolloutCRD is InstallCRDs for that one alone.
	InstallOpsRolloutCRD bool
	Namespaces           []string
	ClusterDomain        string
	Pods                 PodOptions
	// HasHub makes the engine answer a hub. Senders is the file of those whose commands it then runs, or empty.
	HasHub  bool
	Senders string
	// TakeOver holds the ids of the logs whose Leases the engine may take.
	TakeOver []string
	// Name and FailoverAfter matter only on an external bus, which engines can share.
	Name          string
	FailoverAfter time.Duration
	BusMonitors   []*url.URL
	// BusSyncsAlways vouches for the servers that BusMonitors do not cover.
	BusSyncsAlways bool
	// ReplaceKeys lets the engine begin with other keys than the log's.
	ReplaceKeys bool
	// ArchiveAfter is zero if the engine archives nothing by itself.
	ArchiveAfter time.Duration
	Webhook      admission.Options
	Notify       notify.Options
	// KeepLogs is how long the tails of pods' logs are kept. If it is zero, none is read.
	KeepLogs         time.Duration
	ManagerNamespace kubeblocks.Namespace
	Logger           *slog.Logger
}

// engine holds what outlives a term.
type engine struct {
	Options
	epoch     record.Epoch
	log       *log.Log
	converter *convert.Converter
	server    *httpServer
	metrics   *metrics.Metrics
	signer    *audit.Signer
	conflict  conflictingController
	deletions deleteRequests
	// keeper is nil without KeepLogs.
	keeper *tails.Keeper
	// kubernetes lets a command check that it asks the engine of the cluster that it means.
	kubernetes kubeconfig.Identity

	// archiveMark is set if the engine keeps an archive of a log on an external bus.
	archiveMark string
	// viewsComplete says that the views have been up with the log, so they may be served while it is out of reach.
	viewsComplete bool
	// established says that the engine has been ready, so a failure is no mistake in its set-up.
	established bool
	// replicaRetries counts the terms in a row that found a replicated log broken.
	replicaRetries int
}

const (
	// DefaultFailoverAfter outlasts a pause for garbage collection or a slow disk.
	DefaultFailoverAfter = 5 * time.Second
	// stopTimeout ends a shutdown that waits for a full disk. Nothing acknowledged depends on a clean one.
	stopTimeout = 25 * time.Second
)

// Run runs the engine until ctx ends, which is no error.
func Run(ctx context.Context, options Options) error {
	e := &engine{Options: options}
	e.Kube = rest.CopyConfig(e.Kube)
	e.Kube.UserAgent = kube.Manager + "/" + release.Version()
	e.FailoverAfter = cmp.Or(e.FailoverAfter, DefaultFailoverAfter)
	ended := make(chan error, 2)
	go func() { ended <- e.run(ctx) }()
	defer context.AfterFunc(ctx, func() {
		time.AfterFunc(stopTimeout, func() { ended <- errors.New("the engine did not stop in time") })
	})()
	err := <-ended
	clean := err == nil || errors.Is(err, context.Canceled)
	if ctx.Err() != nil && clean {
		e.Logger.Info("stopped")
		return nil
	}
	return err
}

func (e *engine) run(ctx context.Context) error {
	unlock, err := e.Lock()
	if err != nil {
		return err
	}
	defer unlock()
	if e.server, err = listen(e.Options); err != nil {
		return err
	}
	defer e.server.Close()
	e.metrics = metrics.New(e.server)
	e.metrics.WatchVolume(e.Dir)
	stopMetrics, err := e.metrics.Serve(e.MetricsListen, e.Logger)
	if err != nil {
		return err
	}
	defer stopMetrics()
	if err := kubeconfig.AwaitNetwork(ctx, e.Kube, func(cause error) {
		e.Logger.Warn("waiting for the API server", "cause", cause)
		e.serveUnavailable(cause)
	}); err != nil {
		return err
	}
	if e.epoch, err = e.discover(ctx); err != nil {
		return err
	}
	if e.kubernetes, err = kubeconfig.Identify(ctx, e.Kube); err != nil {
		e.Logger.Warn("commands will know this engine's Kubernetes cluster only by its URL", "error", err)
	}
	if err := e.watchManagers(ctx); err != nil {
		return err
	}
	if err := e.await(ctx, func() error { return e.MakeKeys(ctx, e.ReplaceKeys, e.Logger) }); err != nil {
		return err
	}
	key, err := e.ReadDigestKey()
	if err != nil {
		return err
	}
	e.converter, e.epoch.DigestKeyID = convert.New(key), datadir.DigestKeyID(key)
	if err := e.makeKeeper(); err != nil {
		return err
	}
	stopWebhook, err := e.serveWebhook(ctx)
	if err != nil {
		return err
	}
	defer stopWebhook()
	keys, err := e.signingKeys()
	if err != nil {
		return err
	}
	e.epoch.SigningKey = keys().Public()[0]
	if err := e.await(ctx, func() (err error) { e.log, err = e.OpenLog(ctx, e.Logger); return err }); err != nil {
		return err
	}
	defer e.log.Close()
	if err := e.await(ctx, func() error { return e.checkBus(ctx) }); err != nil {
		return err
	}
	if e.Bus != "" {
		e.deletions.bus.Store(e.log)
	}
	e.metrics.WatchLog(e.log.Extent)
	e.signer = &audit.Signer{Keys: keys, Log: e.log.Stored}

	if stop, err := e.log.Share(); err != nil {
		e.Logger.Warn("opslog archive and opslog backup will need this engine stopped", "error", err)
	} else {
		defer stop()
	}
	return e.runTerms(ctx)
}

// checkBus fails if an external bus could lose a record, or if this engine could not serve the whole log after a failover.
func (e *engine) checkBus(ctx context.Context) (err error) {
	if e.Bus == "" {
		return nil
	}
	if err := e.log.CheckSync(ctx, e.BusMonitors, e.BusSyncsAlways); err != nil {
		return err
	}
	if err := e.log.CheckArchived(ctx); err != nil {
		return fmt.Errorf("%w; every engine on a bus needs the same --archive", err)
	}
	if e.Archive == "" && e.ArchiveAfter > 0 {
		return errors.New("with --bus, --archive-after needs --archive: a folder that every engine on the bus shares")
	}
	if e.Archive != "" {
		e.archiveMark, err = e.MarkArchive()
	}
	return err
}
