package audit

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/opslog/opslog/events/bundle/pack"
	"github.com/opslog/opslog/events/proof"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/store"
)

// Export says what goes into a bundle: an op, a Cluster or namespaces, within a range of time.
type Export struct {
	explain.Subject
	Since, Until time.Time
	// Checkpoint is an earlier one that the bundle is to be comparable with.
	Checkpoint string
	Visible    Namespaces
}

// Export writes a bundle. If it refuses, it has written nothing.
func (n *Signer) Export(ctx context.Context, w io.Writer, views *store.Store, e Export, now time.Time) error {
	keys := n.Keys()
	if !keys.CanSign() {
		return explain.Invalid("only the site's own engine can sign a bundle")
	}
	if err := checkRange(e.Since, e.Until); err != nil {
		return err
	}
	return views.Read(func(tx *store.Tx) error {
		head, err := headOf(tx)
		if err != nil {
			return err
		}
		s := &selection{tx: tx, visible: e.Visible, Manifest: pack.Manifest{Head: head, AsOf: now.UTC()}, chosen: make([]depth, head.Size+1)}
		if err := s.choose(ctx, e); err != nil {
			return err
		}
		if err := s.addCheckpoint(ctx, e.Checkpoint); err != nil {
			return err
		}
		return pack.Write(w, keys, s.Manifest, s.seqs(), tx.Tree(), tx.Stored)
	})
}

func (s *selection) choose(ctx context.Context, e Export) error {
	if err := s.bound(e.Since, e.Until); err != nil {
		return err
	}
	namespaces := e.Visible
	if e.Namespace != "" {
		if namespaces = (Namespaces{e.Namespace}); !e.Visible.Has(e.Namespace) {
			return fmt.Errorf("namespace %s: %w", e.Namespace, ErrForbidden)
		}
	}
	clusters := slices.DeleteFunc(s.tx.Clusters(e.Namespace), func(c record.Key) bool { return !namespaces.Has(c.Namespace) })
	if len(clusters) == 0 && e.Namespace != "" {
		return fmt.Errorf("namespace %q is %w in the log; a bundle takes one namespace, or all", e.Namespace, explain.ErrNotFound)
	}
	what := "the whole site"
	switch {
	case e.Op != "" || e.Cluster != "":
		op, cluster, err := s.resolve(e)
		if err != nil {
			return err
		}
		clusters, what = []record.Key{cluster}, "Cluster "+cluster.String()
		if op != nil {
			what = "op " + cluster.Namespace + "/" + op.Name
			s.From, s.Through = op.First, cmp.Or(op.Last, s.Through)
			if op.Last != 0 {
				last, err := s.tx.Record(op.Last)
				if err != nil {
					return err
				}
				s.AsOf = last.Time
			}
			// Its status is written after the decision that ends it.
			s.add(needed, op.Object)
		}
	case namespaces != nil:
		what = "namespace " + strings.Join(namespaces, ", ")
	default:
		for seq := s.From; seq <= s.Through; seq++ {
			s.add(told, seq)
		}
	}
	s.Scope = what
	if !e.Since.IsZero() {
		s.Scope += " since " + stamp(e.Since)
	}
	if !e.Until.IsZero() {
		s.Scope += " until " + stamp(e.Until)
	}
	for _, cluster := range clusters {
		if err := s.addHistory(cluster); err != nil {
			return err
		}
	}
	s.addGaps()
	return s.addReferences(ctx)
}

func (s *selection) resolve(e Export) (*store.OpRow, record.Key, error) {
	switch {
	case e.Op != "" && (!e.Since.IsZero() || !e.Until.IsZero()):
		return nil, record.Key{}, explain.Invalid("an op is exported whole: leave out since and until")
	// A search of all namespaces would tell which others have the name.
	case e.Namespace == "" && e.Visible != nil:
		return nil, record.Key{}, explain.Invalid("name the namespace of %s", cmp.Or(e.Op, e.Cluster))
	}
	return e.Resolve(s.tx)
}

// bound finds the first and the last record of a range of time. Where a clock was set back, others may lie between them.
func (s *selection) bound(since, until time.Time) (err error) {
	firstFrom := func(run store.Run, t time.Time) uint64 {
		return run.First + uint64(sort.Search(int(run.Last+1-run.First), func(i int) bool {
			r, failure := s.tx.Record(run.First + uint64(i))
			err = cmp.Or(err, failure)
			return failure != nil || !r.Time.Before(t)
		}))
	}
	s.From, s.Through = 0, 0
	for _, run := range s.tx.Runs() {
		from, through := firstFrom(run, since), run.Last
		if !until.IsZero() {
			through = firstFrom(run, until) - 1
		}
		if from <= through {
			s.From, s.Through = cmp.Or(s.From, from), through
		}
	}
	if !until.IsZero() && until.Before(s.AsOf) {
		s.AsOf = until
	}
	if err == nil && s.From == 0 {
		return explain.Invalid("the log has no record in that range of time")
	}
	return err
}

// addCheckpoint adds a checkpoint's last record, whose proof also shows that the log grew from it.
func (s *selection) addCheckpoint(ctx context.Context, checkpoint string) error {
	if checkpoint == "" {
		return nil
	}
	earlier, err := proof.ParseCheckpoint(checkpoint)
	if err != nil {
		return explain.Invalid("checkpoint: %s", err)
	}
	// If the log has become shorter, the reader will say so.
	if earlier.Size > s.Size {
		return nil
	}
	s.add(cited, earlier.Size)
	return s.addReferences(ctx)
}
