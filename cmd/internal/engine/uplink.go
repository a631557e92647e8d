package engine

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"k8s.io/client-go/dynamic"

	"github.com/opslog/opslog/cmd/internal/fleet/uplink"
	"github.com/opslog/opslog/events/link"
	"github.com/opslog/opslog/events/record"
)

// startUplink answers the hub until ctx ends. The function that it returns waits for that.
func (t *term) startUplink(ctx context.Context) (wait func(), err error) {
	if !t.HasHub {
		return func() {}, nil
	}
	config := t.guardedConfig(t.mayAct)
	config.Timeout = link.Timeout
	kube, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	u := &uplink.Uplink{
		Site: t.Site, Epoch: t.epoch, Log: t.log, Views: t.store, Signer: t.signer, Active: t.lease.Held, Logger: t.Logger,
		Inbox: &uplink.Inbox{
			Site: t.Site, Mode: t.settled.Load().Enforcer(), Senders: t.Senders, Namespaces: t.Namespaces,
			Views: t.store, Append: t.appender.Append, Kube: kube, Stamper: t.converter.Stamper, Logger: t.Logger,
		},
	}
	// One that has yielded to KubeBlocks writes nothing.
	if t.mode() == record.ModeObserve {
		u.Inbox.Senders = ""
	}
	if err := uplink.Retain(ctx, t.log); err != nil {
		return nil, fmt.Errorf("keep the log for the hub: %w", err)
	}
	var running sync.WaitGroup
	running.Go(func() {
		if err := u.Run(ctx); err != nil {
			t.end(errors.Join(errSteppedDown, err))
		}
	})
	return running.Wait, nil
}
