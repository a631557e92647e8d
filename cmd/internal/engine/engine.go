// Package engine wires informers, log, projector and executor into one process.
package engine

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"time"

	"k8s.io/client-go/rest"

	"github.com/opslog/opslog/cmd/internal/access"
	"github.com/opslog/opslog/cmd/internal/admission"
	"github.com/opslog/opslog/cmd/internal/audit"
	"github.com/opslog/opslog/cmd/internal/release"
	"github.com/opslog/opslog/events/project"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/sitelog"
	"github.com/opslog/opslog/executor/kube"
	"github.com/opslog/opslog/store"
)

// Options says what an engine does, and where.
type Options struct {
	Folder
	Mode          record.Mode
	Listen        string
	Access        access.Options
	Kube          *rest.Config
	InstallCRDs   bool
	Namespaces    []string
	ClusterDomain string
	AgentImage    string
	// SigningKey is a file of keys, in place of the data folder's.
	SigningKey string
	Webhook    admission.Options
	Logger     *slog.Logger
}

// engine holds what outlives a rebuild of the views.
type engine struct {
	Options
	epoch  record.Epoch
	log    *sitelog.Log
	vault  *project.Vault
	front  *front
	notary *audit.Notary
	rival  rival
}

// rebuildPause is the least time between two rebuilds. Views that are damaged
// again sooner have a cause that rebuilding does not cure.
const rebuildPause = time.Minute

// Run runs the engine until ctx ends, which is no error.
func Run(ctx context.Context, options Options) error {
	e := &engine{Options: options}
	e.Kube = rest.CopyConfig(e.Kube)
	e.Kube.UserAgent = kube.Manager + "/" + release.Version()
	err := e.run(ctx)
	if ctx.Err() != nil && (err == nil || errors.Is(err, context.Canceled)) {
		e.Logger.Info("stopped")
		return nil
	}
	return err
}

func (e *engine) run(ctx context.Context) error {
	unlock, err := e.lock()
	if err != nil {
		return err
	}
	defer unlock()
	if e.front, err = listen(e.Options); err != nil {
		return err
	}
	defer e.front.close()
	if e.epoch, err = e.survey(ctx); err != nil {
		return err
	}
	if err := e.watchManagers(ctx); err != nil {
		return err
	}
	key, err := e.digestKey()
	if err != nil {
		return err
	}
	e.vault = project.NewVault(key)
	if e.Webhook.Listen != "" {
		stop, err := admission.Serve(ctx, e.Webhook, e.vault, e.Logger)
		if err != nil {
			return err
		}
		defer stop()
	}
	keys, err := e.signingKeys()
	if err != nil {
		return err
	}
	if e.log, err = e.openLog(ctx, e.Logger); err != nil {
		return err
	}
	defer e.log.Close()
	e.notary = &audit.Notary{Keys: keys, Log: audit.Stored(e.log)}

	for rebuilt := (time.Time{}); ; rebuilt = time.Now() {
		err := e.runTerm(ctx)
		for errors.Is(err, errModeChanged) {
			err = e.runTerm(ctx)
		}
		if !errors.Is(err, store.ErrDamaged) || time.Since(rebuilt) < rebuildPause {
			return err
		}
		e.Logger.Warn("rebuilding the views from the log", "cause", err)
		if err := os.RemoveAll(e.views()); err != nil {
			return err
		}
	}
}
