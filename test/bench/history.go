package main

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/test/sandbox"
)

// A history is a data folder with a long log.
type history struct {
	name, data string
	records    uint64
	ops        int
}

// growHistory measures reads, restarts and rebuilds on a log, and on one ten times as long.
func growHistory(ctx context.Context) error {
	all, err := lineUp(ctx, []string{opslog}, false)
	defer closeAll(all)
	if err != nil {
		return err
	}
	c := all[0]
	log, err := c.recordLife(ctx)
	if err != nil {
		return c.explain(err)
	}
	cloner := newCloner(log)
	if err := compareAppends(ctx, c.Dir, cloner.life); err != nil {
		return err
	}
	histories := []*history{{name: fmt.Sprint(*records, " records")}, {name: fmt.Sprint(10**records, " records")}}
	t := newTable(histories[0].name, histories[1].name)
	for i, length := range []int{*records, 10 * *records} {
		h := histories[i]
		progress("writing %s", h.name)
		h.data = filepath.Join(c.Dir, fmt.Sprint("data-", length))
		if err := os.CopyFS(h.data, os.DirFS(c.data())); err != nil {
			return err
		}
		if h.records, h.ops, err = cloner.lengthen(ctx, h.data, log, length); err != nil {
			return err
		}
		progress("rebuilding its views")
		if err := h.compareRebuild(ctx, c, t); err != nil {
			return err
		}
	}
	progress("restarting and reading")
	for range 5 {
		for _, h := range histories {
			if err := h.sampleReads(ctx, c, t); err != nil {
				return err
			}
		}
	}
	for _, h := range histories {
		for _, part := range []string{"log", "views"} {
			size, err := folderSize(filepath.Join(h.data, part))
			if err != nil {
				return err
			}
			t.add(part+" on disk, KiB an op", h.name, float64(size)/1024/float64(h.ops))
		}
		t.add("records an op", h.name, float64(h.records)/float64(h.ops))
	}
	t.print([2]string{histories[1].name, histories[0].name})
	return nil
}

func (h *history) compareRebuild(ctx context.Context, c *contender, t *table) error {
	bare, err := bareRebuild(ctx, h.data, filepath.Join(c.Dir, "bare-views"))
	if err != nil {
		return err
	}
	began := time.Now()
	if out, err := c.Command(ctx, *program, append([]string{"rebuild", "--data", h.data},
		c.engineArgs()...)...).CombinedOutput(); err != nil {
		return fmt.Errorf("opslog rebuild: %w\n%s", err, out)
	}
	took := time.Since(began)
	t.add("rebuild, records/s", h.name, float64(h.records)/took.Seconds())
	t.add("bare loop, records/s", h.name, float64(h.records)/bare.Seconds())
	t.add("rebuild ÷ bare loop", h.name, bare.Seconds()/took.Seconds())
	return nil
}

// sampleReads starts an engine and asks about the log's first op, the one that really ran.
func (h *history) sampleReads(ctx context.Context, c *contender, t *table) error {
	// The folder is a copy, which would first wait to see whether the original's engine still runs.
	if err := c.Clientset.CoordinationV1().Leases(apis.LeaseNamespaceForAll).Delete(ctx, apis.LeaseName,
		metav1.DeleteOptions{}); client.IgnoreNotFound(err) != nil {
		return err
	}
	began := time.Now()
	engine, err := c.StartEngine(ctx, sandbox.EngineOptions{Binary: *program, Data: h.data})
	if err != nil {
		return err
	}
	defer engine.Kill()
	t.add("restart, ms", h.name, milliseconds(time.Since(began)))
	const op = "?namespace=" + namespace + "&op=op1"
	for range 3 {
		for _, read := range [][2]string{
			{"why, all ops", "why"}, {"why, one op", "why" + op}, {"timeline", "timeline" + op}, {"replay", "replay" + op},
			{"audit, by cluster", "audit?cluster=" + clusterName(0)}, {"audit, by type", "audit?type=Stop&limit=50"},
		} {
			began := time.Now()
			var answer struct{ Diverged int }
			if err := engine.Get(ctx, "/api/v1/"+read[1], &answer); err != nil || answer.Diverged > 0 {
				return fmt.Errorf("%s: %d diverged, error %w", read[0], answer.Diverged, err)
			}
			t.add(read[0]+", ms", h.name, milliseconds(time.Since(began)))
		}
	}
	t.add("peak RSS, MiB", h.name, process(engine.PID()).peakMiB())
	return engine.Stop()
}

func folderSize(dir string) (size int64, err error) {
	err = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			size += info.Size()
		}
		return err
	})
	return size, err
}
