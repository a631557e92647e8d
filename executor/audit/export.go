package audit

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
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
func (signer *Signer) Export(ctx context.Context, w io.Writer, views *store.Store, e Export, now time.Time) error {
	keys := signer.Keys()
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
		s := &selection{tx: tx, visible: e.Visible, Manifest: pack.Manifest{Head: head, AsOf: now.UTC()},
			chosen: make([]depth, head.Size+1)}
		if err := s.choose(ctx, e); err != nil {
			return err
		}
		if err := s.addCheckpoint(ctx, e.Checkpoint, keys); err != nil {
			return err
		}
		return pack.Write(w, keys, s.Manifest, s.seqs(), tx.Tree(), tx.Stored)
	})
}

const wholeSite = "the whole site"

// HoldsAllOf reports whether a bundle with that scope has every entry of a namespace, or of all if that is empty.
func HoldsAllOf(scope, namespace string) bool {
	return strings.HasPrefix(scope, wholeSite) || strings.HasPrefix(scope+" ", "namespace "+namespace+" ")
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
	what := wholeSite
	switch {
	case e.Named():
		op, cluster, err := s.resolve(e)
		if err != nil {
			return err
		}
		namespaces, clusters, what = Namespaces{cluster.Namespace}, []record.Key{cluster}, "Cluster "+cluster.String()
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
		s.addHistory(cluster)
	}
	if e.Op == "" {
		s.addEntries(namespaces, e.Cluster)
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
func (s *selection) bound(since, until time.Time) error {
	s.From, s.Through = 0, 0
	for _, run := range s.tx.Runs() {
		from, err := s.tx.FirstFrom(run, since)
		after := run.Last + 1
		if err == nil && !until.IsZero() {
			after, err = s.tx.FirstFrom(run, until)
		}
		if err != nil {
			return err
		}
		if from < after {
			s.From, s.Through = cmp.Or(s.From, from), after-1
		}
	}
	if !until.IsZero() && until.Before(s.AsOf) {
		s.AsOf = until
	}
	if s.From == 0 {
		return explain.Invalid("the log has no record in that range of time")
	}
	return nil
}

// addCheckpoint adds a checkpoint's last record, whose proof also shows that the log grew from it.
func (s *selection) addCheckpoint(ctx context.Context, checkpoint string, keys *proof.Keys) error {
	if checkpoint == "" {
		return nil
	}
	earlier, err := proof.ParseCheckpoint(checkpoint)
	if err != nil {
		return explain.Invalid("checkpoint: %s", err)
	}
	// If the log has become shorter or was replaced, the reader will say so.
	if s.Comparable(earlier) != nil {
		return nil
	}
	// With a size of their own choosing, a tenant could fetch any record.
	if _, err := keys.OpenCheckpoint(checkpoint); err != nil && s.visible != nil {
		return fmt.Errorf("this site has not signed that checkpoint: %w", ErrForbidden)
	}
	s.add(cited, earlier.Size)
	return s.addReferences(ctx)
}

// depth says why a record is in a bundle, and so how far its references are
// followed. Following them all would lead back to the start of the log.
type depth uint8

const (
	// cited records bring nothing with them.
	cited depth = iota + 1
	// needed records are what a view was made of.
	needed
	// told records are what the bundle is about.
	told
)

// A selection is the records of one bundle.
type selection struct {
	pack.Manifest
	tx      *store.Tx
	visible Namespaces
	// chosen is indexed by sequence.
	chosen  []depth
	pending []uint64
}

func (s *selection) add(d depth, seqs ...uint64) {
	for _, seq := range seqs {
		if seq != 0 && s.chosen[seq] < d {
			s.chosen[seq], s.pending = d, append(s.pending, seq)
		}
	}
}

func (s *selection) seqs() (seqs []uint64) {
	for seq, d := range s.chosen {
		if d != 0 {
			seqs = append(seqs, uint64(seq))
		}
	}
	return seqs
}

// addHistory adds a Cluster's records in the range and, if there are any, its view at the start.
func (s *selection) addHistory(cluster record.Key) {
	if s.tx.Latest(cluster, s.Through) < s.From {
		return
	}
	s.tx.History(cluster, s.From, func(seq uint64) bool {
		if seq <= s.Through {
			s.add(told, seq)
		}
		return seq < s.Through
	})
	var planned uint64
	for r := range s.tx.WalkBackwards(cluster, s.From-1) {
		if r.Seq <= planned {
			break
		}
		if s.add(needed, r.Seq); r.Decision != nil && planned == 0 {
			basis := r.Decision.Basis.All()
			s.add(needed, basis...)
			planned = slices.Max(append(basis, 0))
		}
	}
}

// addEntries adds those of the trail whose records are in no Cluster's history, such as a refused command or a Backup.
func (s *selection) addEntries(namespaces Namespaces, cluster string) {
	for _, namespace := range namespaces {
		for at := store.Position(""); ; at = at.Above() {
			var id uint64
			if id, at = s.tx.AuditFrom(store.IndexEntry{Field: store.FieldNamespace, Value: namespace}, at); id == 0 {
				break
			}
			row, _ := s.tx.Audit(id)
			inRange := s.From <= row.Seq && row.Seq <= s.Through
			if inRange && (cluster == "" || row.Cluster.Name == cluster) && !s.tx.Hides(row.Seq) {
				s.add(needed, row.Seq)
			}
		}
	}
}

// addGaps adds the epoch in force at the start, each record in the range that ends a gap, and the first one after.
func (s *selection) addGaps() {
	epochs := s.tx.Epochs()
	if i, _ := slices.BinarySearch(epochs, s.From); i > 0 {
		s.addGap(epochs[i-1])
	}
	for at := store.Position(""); ; at = at.Above() {
		var seq uint64
		if seq, at = s.tx.AuditFrom(store.IndexEntry{Field: store.FieldUnwatched}, at); seq >= s.From {
			s.addGap(seq)
		}
		if seq == 0 || seq > s.Through {
			return
		}
	}
}

func (s *selection) addGap(seq uint64) {
	gap, _ := s.tx.Audit(seq)
	s.add(cited, seq, gap.CaughtUp)
}

func (s *selection) addReferences(ctx context.Context) error {
	for len(s.pending) > 0 && ctx.Err() == nil {
		seq := s.pending[len(s.pending)-1]
		s.pending = s.pending[:len(s.pending)-1]
		// A long export must not push the engine's own records out of their cache.
		raw, err := s.tx.Stored(seq)
		if err != nil {
			return err
		}
		r, err := record.Decode(raw)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(NamespacesIn(r), func(namespace string) bool { return !s.visible.Has(namespace) }) || s.tx.Hides(seq) {
			return fmt.Errorf("the bundle needs record %d, which tells of another namespace: %w", seq, ErrForbidden)
		}
		s.follow(r)
	}
	return ctx.Err()
}

// NamespacesIn returns those that a record tells of. Whoever is shown it must be allowed them all.
func NamespacesIn(r *record.Record) []string {
	namespaces := []string{r.Key().Namespace}
	if o := r.Object(); o != nil {
		namespaces = append(namespaces, o.Namespace)
		if o.Event != nil {
			namespaces = append(namespaces, o.Event.About.Namespace)
		}
	}
	if r.Delivery != nil {
		namespaces = append(namespaces, r.Delivery.Cluster.Namespace)
	}
	if r.Epoch != nil {
		namespaces = append(namespaces, r.Epoch.Namespaces...)
	}
	return slices.DeleteFunc(namespaces, func(namespace string) bool { return namespace == "" })
}

func (s *selection) follow(r *record.Record) {
	d := s.chosen[r.Seq]
	switch {
	case d == cited:
		return
	case r.Decision != nil && d == told:
		s.add(needed, r.Decision.Basis.All()...)
	case r.Decision != nil:
		s.add(cited, r.Decision.Basis.States...)
	case r.Outcome != nil && d == told:
		s.add(needed, r.Outcome.Decision)
	}
	o := r.Object()
	if o == nil {
		return
	}
	if o.Kind.Task() {
		s.addTask(o.UID)
	}
	if o.Kind == record.KindParameter || o.Kind == record.KindOpsRequest {
		if row, _ := s.tx.Audit(r.Seq); r.Seq >= s.From {
			s.add(needed, row.EarlierFrom...)
		}
	}
	// The fold names an op by its first record, and would reopen one whose end it has not met.
	if o.Kind == record.KindOpsRequest {
		op, _ := s.tx.Op(o.Key(), o.UID)
		if s.add(needed, op.First); op.Last < s.From {
			s.add(needed, op.Last)
		}
	}
}

// addTask adds each spec of a task, and its result. The fold would take the first record that it meets for the creation.
func (s *selection) addTask(uid string) {
	created, _ := s.tx.Audit(s.tx.AuditMark(store.MarkTaskCreated, uid))
	for _, id := range append([]uint64{created.Seq}, created.Edits...) {
		row, _ := s.tx.Audit(id)
		for _, seq := range []uint64{row.Seq, row.Request} {
			if seq <= s.Through {
				s.add(needed, seq)
			}
		}
	}
}
