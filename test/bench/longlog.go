package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/log"
	"github.com/opslog/opslog/events/record"
)

const (
	site = "default"
	// lifeRounds is how often a Cluster is scaled, stopped and started before it is deleted.
	lifeRounds = 4
	opsInALife = 3 * lifeRounds
)

func openLog(ctx context.Context, data string) (*log.Log, error) {
	return log.Open(ctx, log.Options{Site: site, Dir: filepath.Join(data, "log")})
}

// recordLife runs the first Cluster to its deletion, and returns the whole log.
func (c *contender) recordLife(ctx context.Context) (life []*record.Record, err error) {
	for range lifeRounds {
		for _, kind := range []opsv1.OpsType{opsv1.TypeVerticalScaling, opsv1.TypeStop, opsv1.TypeStart} {
			if _, _, err := c.measure(ctx, kind); err != nil {
				return nil, err
			}
		}
	}
	err = errors.Join(
		c.custom.Resource(opResource).Namespace(namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}),
		c.custom.Resource(clusterResource).Namespace(namespace).Delete(ctx, clusterName(0), metav1.DeleteOptions{}),
		c.await(ctx, clusterName(0), func() bool { return len(c.pods.ListKeys()) == 0 }),
		c.awaitQuiet(ctx),
	)
	if err != nil {
		return nil, err
	}
	c.stopController()
	siteLog, err := openLog(ctx, c.data())
	if err != nil {
		return nil, err
	}
	defer siteLog.Close()
	_, err = siteLog.Read(ctx, log.Cursor{}, func(batch []*record.Record) error {
		life = append(life, batch...)
		return nil
	})
	return life, err
}

var (
	uids    = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
	opNames = regexp.MustCompile(`"op\d+"`)
)

// A cloner copies one real Cluster's life under other names and UIDs.
type cloner struct {
	life []*record.Record
	// place is where a record of the log stands in life.
	place map[uint64]uint64
	// marks holds, for each record, where its UIDs and op names begin.
	uids, ops [][][]int
}

func newCloner(siteLog []*record.Record) *cloner {
	c := &cloner{place: map[uint64]uint64{}}
	for _, r := range siteLog {
		if r.Key().Name == clusterName(0) {
			c.place[r.Seq] = uint64(len(c.life))
			c.life = append(c.life, r)
			c.uids, c.ops = append(c.uids, uids.FindAllIndex(r.Raw, -1)), append(c.ops, opNames.FindAllIndex(r.Raw, -1))
		}
	}
	return c
}

// clone returns the life of the nth Cluster, as records that will stand from first on.
func (c *cloner) clone(n int, first uint64) ([]*record.Record, error) {
	move := func(seqs ...*uint64) {
		for _, seq := range seqs {
			if place, own := c.place[*seq]; own {
				*seq = first + place
			}
		}
	}
	clones := make([]*record.Record, len(c.life))
	for i, original := range c.life {
		raw := bytes.ReplaceAll(original.Raw, []byte(clusterName(0)), []byte(clusterName(n)))
		for _, at := range c.uids[i] {
			// The multiplier scatters UIDs over the keys, as real ones are.
			copy(raw[at[0]:], fmt.Sprintf("%08x", uint32(n)*2654435761))
		}
		for _, at := range slices.Backward(c.ops[i]) {
			raw = slices.Insert(raw, at[1]-1, fmt.Appendf(nil, "-%d", n)...)
		}
		r, err := record.Decode(raw)
		if err != nil {
			return nil, err
		}
		if d := r.Decision; d != nil {
			move(&d.Basis.Previous)
			for _, list := range [][]uint64{d.Basis.Objects, d.Basis.States, d.Basis.Outcomes} {
				for i := range list {
					move(&list[i])
				}
			}
		} else if r.Outcome != nil {
			move(&r.Outcome.Decision)
		}
		clones[i] = r
	}
	return clones, nil
}

// lengthen appends clones to the log in data until it has at least length records, and returns its length and ops.
func (c *cloner) lengthen(ctx context.Context, data string, siteLog []*record.Record, length int) (records uint64, ops int, err error) {
	l, err := openLog(ctx, data)
	if err != nil {
		return 0, 0, err
	}
	defer l.Close()
	head := siteLog[len(siteLog)-1]
	appender, err := l.Appender(ctx, log.CursorAt(head), *siteLog[0].Epoch, func([]*record.Record) error { return nil })
	if err != nil {
		return 0, 0, err
	}
	records, ops = head.Seq+1, opsInALife
	var pending *log.Pending
	for n := 1; records < uint64(length) && err == nil; n++ {
		var clones []*record.Record
		if clones, err = c.clone(n, records+1); err == nil && pending != nil {
			_, err = pending.Wait(ctx)
		}
		if err == nil {
			pending, err = appender.Enqueue(ctx, clones...)
		}
		records, ops = records+uint64(len(clones)), ops+opsInALife
	}
	return records, ops, errors.Join(err, appender.Close())
}
