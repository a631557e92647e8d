package audit

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/store"
)

// The entries in a page.
const (
	DefaultLimit = 100
	MaxLimit     = 1000
)

// A page ends early after this many steps through the indexes, so that its cost has a bound whatever the filter and the log.
const maxSteps = 2000

// Query selects entries. An entry must fit every filter that is set, by any one of its values.
type Query struct {
	Namespaces                             Namespaces
	Sites, Actors, Types, Clusters, Phases []string
	// Since is included and Until is not.
	Since, Until time.Time
	// Name is a part of an entry's name.
	Name string
	// Where is a CEL expression over item.
	Where  string
	Limit  int
	Cursor string
	// Writes fills in each entry's Writes, and also lists the entries that are otherwise shown only with their cause.
	Writes bool
	// Visible is what the asker may see. Nothing in the answer tells of another namespace.
	Visible Namespaces
}

// A cursor is the position and the site of the first entry that is still to come.
var cursorForm = regexp.MustCompile(`^(\d{32})\.(.*)$`)

// List returns one page of the sites' trails, merged by time.
func List(ctx context.Context, sites []Site, q Query) (Page, error) {
	if q.Cursor != "" && !cursorForm.MatchString(q.Cursor) {
		return Page{}, explain.Invalid("%.80q is not a cursor that an audit gave", q.Cursor)
	}
	if err := checkRange(q.Since, q.Until); err != nil {
		return Page{}, err
	}
	where, err := compile(q.Where)
	if err != nil {
		return Page{}, err
	}
	q.Namespaces, q.Limit = q.Namespaces.Within(q.Visible), cmp.Or(q.Limit, DefaultLimit)
	sites = slices.DeleteFunc(slices.Clone(sites), func(s Site) bool { return len(q.Sites) > 0 && !slices.Contains(q.Sites, s.Name) })
	slices.SortFunc(sites, func(a, b Site) int { return cmp.Compare(a.Name, b.Name) })
	l := &listing{Query: q, where: where, page: NewPage()}
	err = l.open(ctx, sites)
	return l.page, err
}

func checkRange(since, until time.Time) error {
	if !until.IsZero() && !since.Before(until) {
		return explain.Invalid("since (%s) must be before until (%s); a date alone is the start of that day", stamp(since), stamp(until))
	}
	return nil
}

type listing struct {
	Query
	where func(*Item) (bool, error)
	walks []*walk
	page  Page
}

// open holds a transaction on every site while the page is filled.
func (l *listing) open(ctx context.Context, sites []Site) error {
	if len(sites) == 0 {
		return l.fill(ctx)
	}
	return sites[0].Views.Read(func(tx *store.Tx) error {
		t := trail{tx: tx, site: sites[0].Name, scope: tx.Scope(), writes: l.Writes}
		if l.Cursor == "" {
			gaps, err := t.gaps(l.Query, sites[0].Behind)
			if err != nil {
				return err
			}
			l.page.Unwatched = append(l.page.Unwatched, gaps...)
		}
		l.walks = append(l.walks, newWalk(t, l.start(t.site), store.PositionAt(l.Since), l.filters()))
		return l.open(ctx, sites[1:])
	})
}

// start returns the position below which a site's entries are still to come.
func (l *listing) start(site string) store.Position {
	below := store.PositionEnd
	if !l.Until.IsZero() {
		below = store.PositionAt(l.Until)
	}
	if parts := cursorForm.FindStringSubmatch(l.Cursor); parts != nil {
		at := store.Position(parts[1])
		if site >= parts[2] {
			at = at.Above()
		}
		below = min(below, at)
	}
	return below
}

func (l *listing) filters() (filters []filter) {
	if l.Namespaces != nil {
		filters = append(filters, anyOf(store.FieldNamespace, l.Namespaces...))
	}
	for _, f := range []filter{anyOf(store.FieldActor, l.Actors...), anyOf(store.FieldCluster, l.Clusters...),
		anyOf(store.FieldType, lower(l.Types)...), anyOf(store.FieldPhase, lower(l.Phases)...)} {
		if len(f) > 0 {
			filters = append(filters, f)
		}
	}
	if filters == nil {
		return []filter{anyOf(store.FieldListed, "")}
	}
	return filters
}

func lower(values []string) (lowered []string) {
	for _, value := range values {
		lowered = append(lowered, strings.ToLower(value))
	}
	return lowered
}

func (l *listing) fill(ctx context.Context) error {
	for steps := 0; len(l.walks) > 0; steps++ {
		w := slices.MaxFunc(l.walks, func(a, b *walk) int { return cmp.Compare(a.at, b.at) })
		if w.at == "" {
			break
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		fits := steps < maxSteps
		if fits && w.entry != 0 {
			var err error
			if fits, err = l.take(w.trail, w.entry); err != nil {
				return err
			}
		}
		if !fits {
			l.page.Next = string(w.at) + "." + w.site
			break
		}
		w.step()
	}
	return nil
}

// take adds an entry if it is wanted. It returns false if the page has no room for it.
func (l *listing) take(t trail, entry uint64) (bool, error) {
	row, _ := t.tx.Audit(entry)
	unasked := row.Nested && !l.Writes && !slices.Contains(lower(l.Types), strings.ToLower(string(row.Kind)))
	if unasked || !t.shows(row) || !strings.Contains(row.Name, l.Name) {
		return true, nil
	}
	item, err := t.item(row)
	if err != nil {
		return false, err
	}
	switch wanted, err := l.where(&item); {
	case err != nil || !wanted:
		return true, err
	case l.page.Len() == l.Limit:
		return false, nil
	case row.Kind == store.AuditOp:
		l.page.Items = append(l.page.Items, item)
	default:
		l.page.Changes = append(l.page.Changes, item)
	}
	return true, nil
}
