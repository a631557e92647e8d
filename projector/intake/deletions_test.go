package intake

import (
	"fmt"
	"testing"
	"time"

	"k8s.io/utils/lru"

	"github.com/opslog/opslog/events/record"
)

func TestADeletionGoesOnlyToARequestThatCanHaveMadeIt(t *testing.T) {
	ref, start := record.Ref{Kind: record.KindPod, Namespace: "shop", Name: "db-0"}, time.Now()
	type asked struct {
		second int
		DeleteRequest
	}
	deletes := func(second int, user string, version uint64) asked {
		return asked{second, DeleteRequest{Ref: ref, UID: "uid", Version: version, User: user, Controller: user == "kubeblocks"}}
	}
	evicts := func(second int, user string) asked {
		return asked{second, DeleteRequest{Ref: ref, Eviction: true, User: user}}
	}
	for name, c := range map[string]struct {
		requests []asked
		seen     int
		evicted  bool
		want     string
	}{
		"one request":                 {[]asked{deletes(0, "alice", 5)}, 1, false, "&{[alice] false}"},
		"a controller's":              {[]asked{deletes(0, "kubeblocks", 5)}, 1, false, "&{[kubeblocks] true}"},
		"one that was retried":        {[]asked{deletes(0, "alice", 5), deletes(0, "alice", 6)}, 1, false, "&{[alice] false}"},
		"two that overlap":            {[]asked{deletes(0, "kubeblocks", 5), deletes(1, "bob", 5)}, 1, false, "&{[bob kubeblocks] false}"},
		"one of an older version":     {[]asked{deletes(0, "alice", 5), deletes(1, "bob", 6)}, 1, false, "&{[bob] false}"},
		"one that has timed out":      {[]asked{deletes(0, "alice", 5), deletes(40, "bob", 5)}, 41, false, "&{[bob] false}"},
		"only one of long ago":        {[]asked{deletes(0, "alice", 5)}, 90, false, "<nil>"},
		"an eviction":                 {[]asked{evicts(0, "alice")}, 1, true, "&{[alice] false}"},
		"an eviction that was denied": {[]asked{evicts(0, "alice"), deletes(1, "bob", 5)}, 1, false, "&{[bob] false}"},
		"an eviction of an earlier pod": {
			[]asked{{0, DeleteRequest{Ref: ref, UID: "other", Eviction: true, User: "bob"}}, evicts(1, "alice")}, 1, true, "&{[alice] false}",
		},
		"one of an earlier pod": {[]asked{{0, DeleteRequest{Ref: ref, UID: "other", User: "alice"}}}, 1, false, "<nil>"},
	} {
		d := &deleteRequests{byName: lru.New(1)}
		for _, r := range c.requests {
			d.add(r.DeleteRequest, start.Add(time.Duration(r.second)*time.Second))
		}
		now, pod := start.Add(time.Duration(c.seen)*time.Second), &record.Object{Ref: ref, UID: "uid", Pod: &record.Pod{}}
		if c.evicted {
			pod.Pod.Disruption = &record.Notice{Reason: "EvictionByEvictionAPI"}
		}
		pod.Deleting = now
		if d.attribute(pod, now); fmt.Sprint(pod.Deletion) != c.want {
			t.Errorf("%s: got %v, want %s", name, pod.Deletion, c.want)
		}
		next := &record.Object{Ref: ref, UID: "next", Pod: pod.Pod, Deleting: now}
		if d.attribute(next, now); next.Deletion != nil {
			t.Errorf("%s: the request counted for the next pod too", name)
		}
	}
}
