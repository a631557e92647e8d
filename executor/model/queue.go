package model

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store"
)

// queue stands in for executor.Queue on the virtual clock.
type queue struct {
	turn func(context.Context, record.Key) (time.Time, error)
	// due is in order of time, and holds a Cluster once.
	due      []turnDue
	failures map[record.Key]int
}

type turnDue struct {
	key record.Key
	at  time.Time
}

// add keeps the earlier of two times for a Cluster, since every turn says when the next is due.
func (q *queue) add(key record.Key, at time.Time) {
	if i := slices.IndexFunc(q.due, func(d turnDue) bool { return d.key == key }); i >= 0 {
		if !at.Before(q.due[i].at) {
			return
		}
		q.due = slices.Delete(q.due, i, i+1)
	}
	i := len(q.due)
	for i > 0 && q.due[i-1].at.After(at) {
		i--
	}
	q.due = slices.Insert(q.due, i, turnDue{key, at})
}

func (q *queue) next() time.Time {
	if len(q.due) == 0 {
		return time.Time{}
	}
	return q.due[0].at
}

// serve gives one turn if one is due. It returns only the errors that no retry would cure.
func (q *queue) serve(ctx context.Context, now time.Time) (bool, error) {
	if len(q.due) == 0 || q.due[0].at.After(now) {
		return false, nil
	}
	key := q.due[0].key
	q.due = slices.Delete(q.due, 0, 1)
	wake, err := q.turn(ctx, key)
	if !wake.IsZero() {
		q.add(key, wake)
	}
	switch {
	case err == nil:
		delete(q.failures, key)
	case errors.Is(err, store.ErrDamaged), strings.Contains(err.Error(), "a bug in opslog"):
		return true, err
	default:
		if q.failures == nil {
			q.failures = map[record.Key]int{}
		}
		q.add(key, now.Add(min(100*time.Millisecond<<min(q.failures[key], 10), 30*time.Second)))
		q.failures[key]++
	}
	return true, nil
}
