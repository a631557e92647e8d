package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"github.com/opslog/opslog/cmd/internal/kube/kubeblocks"
	"github.com/opslog/opslog/events/record"
)

const (
	releasePeriod = 2 * time.Second
	// publishPeriod is how often a CRD that has only just been installed is asked for its schema.
	publishPeriod = 100 * time.Millisecond
)

// watchRelease returns once KubeBlocks is known to be of a release that operate mode can work
// beside. If KubeBlocks is later upgraded to one that it cannot, it ends the term.
func (t *term) watchRelease(ctx context.Context) error {
	if t.mode() != record.ModeOperate {
		return nil
	}
	config := rest.CopyConfig(t.Kube)
	config.QPS, config.Timeout = -1, cmp.Or(config.Timeout, surveyTimeout)
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return err
	}
	schema := &kubeblocks.SchemaCheck{Client: client}
	check := func(ctx context.Context) error {
		err := cmp.Or(t.rival.checkRelease(), schema.Run(ctx))
		if errors.Is(err, kubeblocks.ErrUnknownRelease) {
			return fmt.Errorf("operate mode cannot run: %w; use --mode observe, with KubeBlocks' ops controller on", err)
		}
		return err
	}
	unanswered := wait.PollUntilContextTimeout(ctx, publishPeriod, establishTimeout, true, func(ctx context.Context) (bool, error) {
		err = check(ctx)
		return err == nil || errors.Is(err, kubeblocks.ErrUnknownRelease), nil
	})
	if unanswered != nil {
		return fmt.Errorf("cannot tell which release of KubeBlocks is installed: %w", cmp.Or(err, unanswered))
	}
	if err != nil {
		return err
	}
	go wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := check(ctx); errors.Is(err, kubeblocks.ErrUnknownRelease) {
			t.closeQueues()
			t.end(err)
		}
	}, releasePeriod)
	return nil
}

func (r *rival) checkRelease() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.managers.CheckRelease()
}
