package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/test/sandbox"
)

// compareOps runs the same ops through every contender, in turns.
func compareOps(ctx context.Context) error {
	names := contenders()
	t := newTable(names...)
	if err := countWrites(ctx, names, t); err != nil {
		return err
	}
	all, err := lineUp(ctx, names, false)
	defer closeAll(all)
	if err != nil {
		return err
	}
	progress("single ops")
	if err := inTurns(all, 2, func(c *contender) error { return c.sampleOps(ctx, newTable(), c.name) }); err != nil {
		return err
	}
	if err := inTurns(all, *rounds, func(c *contender) error { return c.sampleOps(ctx, t, c.name) }); err != nil {
		return err
	}
	if *bursts > 0 {
		progress("%d ops at once", *together)
		if err := inTurns(all, 1, func(c *contender) error { return c.createClusters(ctx, *together) }); err != nil {
			return err
		}
		if err := inTurns(all, *bursts, func(c *contender) error { return c.sampleBurst(ctx, t) }); err != nil {
			return err
		}
		for _, c := range all {
			t.add(fmt.Sprintf("peak RSS at %d clusters, MiB", *together), c.name, c.peakMiB())
		}
	}
	t.print([2]string{kubeblocks, opslog}, [2]string{opslog, floor})
	return nil
}

// inTurns lets another contender go first in each round.
func inTurns(all []*contender, rounds int, sample func(*contender) error) error {
	for round := range rounds {
		for i := range all {
			c := all[(round+i)%len(all)]
			if err := sample(c); err != nil {
				return c.explain(err)
			}
		}
	}
	return nil
}

// measure runs one op to its very end, and returns the CPU that the controller spent.
func (c *contender) measure(ctx context.Context, kind opsv1.OpsType) (*run, time.Duration, error) {
	before := c.cpu()
	r, err := c.run(ctx, kind, 0)
	if err == nil {
		err = c.check(ctx, r)
	}
	if err == nil {
		err = c.awaitQuiet(ctx)
	}
	return r, c.cpu() - before, err
}

func (c *contender) sampleOps(ctx context.Context, t *table, column string) error {
	for _, op := range []struct {
		kind opsv1.OpsType
		name string
	}{{opsv1.TypeVerticalScaling, "vscale"}, {opsv1.TypeStop, "stop"}, {opsv1.TypeStart, "start"}} {
		r, cpu, err := c.measure(ctx, op.kind)
		if err != nil {
			return err
		}
		t.add(op.name+", ms", column, milliseconds(r.succeeded))
		if op.kind == opsv1.TypeVerticalScaling {
			t.add("to the first pod action, ms", column, milliseconds(r.firstAction))
			t.add("CPU for a vscale, ms", column, milliseconds(cpu))
		}
	}
	return nil
}

func (c *contender) sampleBurst(ctx context.Context, t *table) error {
	runs := make([]*run, *together)
	began := time.Now()
	var group errgroup.Group
	for i := range runs {
		group.Go(func() (err error) {
			runs[i], err = c.run(ctx, opsv1.TypeVerticalScaling, i)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	t.add(fmt.Sprintf("%d vscales at once, s", *together), c.name, time.Since(began).Seconds())
	for _, r := range runs {
		if err := c.check(ctx, r); err != nil {
			return err
		}
	}
	return c.awaitQuiet(ctx)
}

// countWrites has control planes of its own, since an audit log slows whoever writes most.
func countWrites(ctx context.Context, names []string, t *table) error {
	if *bursts == 0 {
		return nil
	}
	all, err := lineUp(ctx, names, true)
	defer closeAll(all)
	if err != nil {
		return err
	}
	return inTurns(all, 3, func(c *contender) error {
		if err := c.awaitQuiet(ctx); err != nil {
			return err
		}
		began := time.Now()
		if _, _, err := c.measure(ctx, opsv1.TypeVerticalScaling); err != nil {
			return err
		}
		writes, err := c.Writes()
		writes = slices.DeleteFunc(writes, func(w sandbox.Write) bool {
			return w.User != controllerUser || w.OnLease() || w.Time.Before(began)
		})
		t.add("API writes for a vscale", c.name, float64(len(writes)))
		return err
	})
}
