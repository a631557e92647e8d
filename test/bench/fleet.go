package main

import (
	"context"
	"fmt"
)

// growFleet runs one Cluster's ops among few Clusters and among ten times as many, in turns.
func growFleet(ctx context.Context) error {
	all, err := lineUp(ctx, []string{opslog, opslog}, false)
	defer closeAll(all)
	if err != nil {
		return err
	}
	for i, size := range []int{*clusters, 10 * *clusters} {
		c := all[i]
		c.name = fmt.Sprintf("%d clusters", size)
		progress("creating %s", c.name)
		if err := c.createClusters(ctx, size); err != nil {
			return c.explain(err)
		}
		if err := c.awaitQuiet(ctx); err != nil {
			return err
		}
	}
	t := newTable(all[0].name, all[1].name)
	if err := inTurns(all, *rounds, func(c *contender) error { return c.sampleOps(ctx, t, c.name) }); err != nil {
		return err
	}
	for _, c := range all {
		t.add("peak RSS, MiB", c.name, c.peakMiB())
	}
	t.print([2]string{all[1].name, all[0].name})
	return nil
}
