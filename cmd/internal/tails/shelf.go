package tails

import (
	"slices"
	"time"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain"
)

// With maxBytes, these come to 320 KiB for a Cluster and 16 MiB in all.
const (
	maxOfCluster = 20
	maxInAll     = 1024
)

// A shelf holds each Cluster's tails, in the order in which they were read.
type shelf map[record.Key][]Tail

// put keeps a container's first failure, which often has the cause, and its latest. Of the manager's lines it keeps the latest.
func (s shelf) put(cluster record.Key, tail Tail) {
	first := tail.Source == explain.TailContainer
	tails := slices.DeleteFunc(s[cluster], func(old Tail) bool {
		if old.series != tail.series {
			return false
		}
		replaced := !first || slices.Equal(old.Lines, tail.Lines)
		first = false
		return replaced
	})
	if tails = append(tails, tail); len(tails) > maxOfCluster {
		tails = slices.Delete(tails, 0, 1)
	}
	s[cluster] = tails

	// The Cluster that has most gives way, so that one in a crash loop costs no other its only tail.
	count, fullest := 0, cluster
	for key, tails := range s {
		count += len(tails)
		older := len(tails) == len(s[fullest]) && tails[0].Time.Before(s[fullest][0].Time)
		if len(tails) > len(s[fullest]) || older {
			fullest = key
		}
	}
	if count > maxInAll {
		s.set(fullest, slices.Delete(s[fullest], 0, 1))
	}
}

func (s shelf) expire(cluster record.Key, now time.Time) {
	s.set(cluster, slices.DeleteFunc(s[cluster], func(tail Tail) bool { return !now.Before(tail.Expires) }))
}

func (s shelf) set(cluster record.Key, tails []Tail) {
	if s[cluster] = tails; len(tails) == 0 {
		delete(s, cluster)
	}
}
