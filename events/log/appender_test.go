package log

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/test/link"
)

func TestChainAcrossRestart(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	var folded []*record.Record
	fold := func(batch []*record.Record) error { folded = append(folded, batch...); return nil }
	for range 2 {
		l := open(t, Options{Dir: dir})
		a := takeOver(t, l, fold)
		mine := pod("orders-0")
		must(a.Append(ctx, mine, mine))
		if !reflect.DeepEqual(mine, pod("orders-0")) {
			t.Fatalf("the caller's record was changed: %+v", mine)
		}
		check(t, a.Close())
		check(t, l.Close())
	}

	l := open(t, Options{Dir: dir})
	all, head, err := readAll(ctx, l, Cursor{})
	check(t, err)
	if len(all) != 6 || !reflect.DeepEqual(all, folded) || head != CursorAt(all[5]) {
		t.Fatalf("read %d records up to %v, and folded %d", len(all), head, len(folded))
	}
	for i, r := range all {
		if r.Seq != uint64(i+1) || r.Term != uint64(i/3+1) || r.Log == "" || r.Log != all[0].Log || r.Site != "eu-1" ||
			i > 0 && r.Prev != record.Hash(all[i-1].Raw) {
			t.Errorf("record %d: %s", i+1, r.Raw)
		}
	}
	if !all[0].Epoch.UnwatchedSince.IsZero() || !all[3].Epoch.UnwatchedSince.Equal(all[2].Time) {
		t.Errorf("epochs: %s, %s", all[0].Raw, all[3].Raw)
	}
	if rest, _, err := readAll(ctx, l, CursorAt(all[3])); err != nil || !reflect.DeepEqual(rest, all[4:]) {
		t.Errorf("from the middle: %d records, %v", len(rest), err)
	}
}

func TestTimeDoesNotGoBackForJitter(t *testing.T) {
	a := &Appender{log: open(t, Options{})}
	ahead := time.Now().Add(maxSkew).UTC()
	a.tip = tip{Cursor: Cursor{Log: "x"}, term: 1, time: ahead}
	if got := must(a.link(pods(1)))[0].Time; got.Before(ahead) {
		t.Fatalf("time is %v after %v", got, ahead)
	}
}

func TestGroupCommit(t *testing.T) {
	const writers, each = 8, 200
	ctx, l := t.Context(), open(t, Options{})
	var folded, commits atomic.Uint64
	var queued sync.WaitGroup
	queued.Add(writers)
	a := takeOver(t, l, func(batch []*record.Record) error {
		if batch[0].Seq == 2 {
			queued.Wait()
		}
		if batch[0].Seq != folded.Load()+1 || len(batch) > maxBatchRecords {
			return fmt.Errorf("%d records from %d follow %d", len(batch), batch[0].Seq, folded.Load())
		}
		folded.Add(uint64(len(batch)))
		commits.Add(1)
		return nil
	})
	var wg sync.WaitGroup
	for w := range writers {
		wg.Go(func() {
			var waiting []*Pending
			for i := range each {
				waiting = append(waiting, must(a.Enqueue(ctx, pod(fmt.Sprint(w, "-", i)))))
			}
			queued.Done()
			var last uint64
			for i, p := range waiting {
				r := must(p.Wait(ctx))[0]
				if r.Observation.Name != fmt.Sprint(w, "-", i) || r.Seq <= last || r.Seq > folded.Load() {
					t.Errorf("writer %d got %s after %d, with %d folded", w, r.Raw, last, folded.Load())
				}
				last = r.Seq
			}
		})
	}
	wg.Wait()
	if all, _, err := readAll(ctx, l, Cursor{}); err != nil || len(all) != 1+writers*each || commits.Load() > 3*minBatchRecords {
		t.Fatalf("%d records in %d commits: %v", len(all), commits.Load(), err)
	}
}

func TestStaleWriterIsFenced(t *testing.T) {
	for _, n := range []int{1, 3, 50} {
		ctx, l := t.Context(), open(t, Options{})
		stale := takeOver(t, l, ignore)
		before := must(l.Read(ctx, Cursor{}, ignore))
		rival := takeOver(t, l, ignore)

		_, err := stale.Append(ctx, pods(n)...)
		wantError(t, err, ErrFenced, "record 2")
		<-stale.Done()
		_, err = stale.Enqueue(ctx, pod("late"))
		for _, err := range []error{err, stale.Err(), stale.Healthy(), stale.Close()} {
			wantError(t, err, ErrFenced, "")
		}
		_, err = l.Appender(ctx, before, record.Epoch{}, ignore)
		wantError(t, err, ErrFenced, "epoch")
		if r := must(rival.Append(ctx, pod("next")))[0]; r.Seq != 3 || r.Term != 2 {
			t.Fatalf("the rival wrote %s", r.Raw)
		}
	}
}

func TestBadRecordFailsAlone(t *testing.T) {
	ctx, l := t.Context(), open(t, Options{})
	a := takeOver(t, l, ignore)
	tooLarge := must(a.Enqueue(ctx, pod("with it"), pod(strings.Repeat("x", MaxPayload))))
	_, err := tooLarge.Wait(ctx)
	wantError(t, err, record.ErrTooLarge, "observation")
	for _, bad := range []*record.Record{nil, {}, {Command: &record.Command{}}} {
		if _, err := a.Append(ctx, bad); err == nil {
			t.Errorf("%+v was stored", bad)
		}
	}
	must(a.Append(ctx))
	large := pod(strings.Repeat("x", MaxPayload-2*headerRoom))
	must(a.Append(ctx, append(pods(20), large, large, large, large, large)...))
	if all, _, err := readAll(ctx, l, Cursor{}); err != nil || len(all) != 26 {
		t.Fatalf("%d records: %v", len(all), err)
	}
}

func TestFoldErrorStops(t *testing.T) {
	broken := errors.New("views are broken")
	a := takeOver(t, open(t, Options{}), func(batch []*record.Record) error {
		if batch[0].Epoch == nil {
			return broken
		}
		return nil
	})
	_, err := a.Append(t.Context(), pod("a"))
	wantError(t, err, broken, "up to 2")
	wantError(t, a.Err(), broken, "")
}

func TestQueueIsBoundedAndCloseDrains(t *testing.T) {
	ctx, l := t.Context(), open(t, Options{})
	entered, release := make(chan struct{}), make(chan struct{})
	a := takeOver(t, l, func(batch []*record.Record) error {
		if batch[0].Seq == 2 {
			close(entered)
			<-release
		}
		return nil
	})
	must(a.Enqueue(ctx, pod("first")))
	<-entered
	for range queueLength {
		must(a.Enqueue(ctx, pod("a")))
	}
	brief, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
	defer cancel()
	_, err := a.Enqueue(brief, pod("one too many"))
	close(release)
	wantError(t, err, context.DeadlineExceeded, "")

	check(t, a.Close())
	_, err = a.Enqueue(ctx, pod("late"))
	wantError(t, err, ErrClosed, "")
	if head := must(l.Read(ctx, Cursor{}, ignore)); head.Seq != 2+queueLength {
		t.Fatalf("the head is %d", head.Seq)
	}
}

func TestFullStreamIsRetried(t *testing.T) {
	ctx, l := t.Context(), open(t, Options{})
	a := takeOver(t, l, ignore)
	config := streamConfig(l.site)
	config.MaxMsgs = 1
	must(l.js.UpdateStream(ctx, config))
	p := must(a.Enqueue(ctx, pods(20)...))
	eventually(t, "it reports the limit", func() bool {
		err := a.Healthy()
		return err != nil && strings.Contains(err.Error(), "maximum messages")
	})
	must(l.js.UpdateStream(ctx, streamConfig(l.site)))
	if recs := must(p.Wait(ctx)); recs[19].Seq != 21 || a.Healthy() != nil {
		t.Fatalf("ended at %d: %v", recs[19].Seq, a.Healthy())
	}
}

func TestCutLink(t *testing.T) {
	for _, n := range []int{1, 40} {
		t.Run(fmt.Sprint(n, " records"), func(t *testing.T) {
			t.Parallel()
			ctx, address := t.Context(), external(t, server.Options{})
			link := link.New(t, address)
			direct := open(t, Options{URL: address})
			var folded atomic.Int64
			a := takeOver(t, open(t, Options{URL: link.Address}), func(batch []*record.Record) error {
				folded.Add(int64(len(batch)))
				return nil
			})

			// These are stored, but the acknowledgement is lost.
			link.LoseReplies()
			unacknowledged := must(a.Enqueue(ctx, pods(n)...))
			eventually(t, "they are stored", func() bool { return must(direct.info(ctx)).State.LastSeq == uint64(1+n) })
			link.Cut()
			unsent := must(a.Enqueue(ctx, pods(n)...))
			eventually(t, "it is unhealthy", func() bool { return a.Healthy() != nil })
			if folded.Load() != 1 {
				t.Fatalf("%d records were folded without an acknowledgement", folded.Load()-1)
			}
			link.Mend()
			must(unacknowledged.Wait(ctx))
			must(unsent.Wait(ctx))
			check(t, a.Healthy())
			if all, _, err := readAll(ctx, direct, Cursor{}); err != nil || len(all) != 1+2*n || folded.Load() != int64(len(all)) {
				t.Fatalf("%d stored, %d folded: %v", len(all), folded.Load(), err)
			}

			link.Cut()
			eventually(t, "it is unhealthy", func() bool { return a.Healthy() != nil })
			lost := must(a.Enqueue(ctx, pod("lost")))
			if err := a.Close(); err == nil {
				t.Error("Close did not report the record that it could not store")
			}
			if _, err := lost.Wait(ctx); err == nil {
				t.Error("Wait did not report it")
			}
		})
	}
}

func TestServerWithSmallLimits(t *testing.T) {
	ctx := t.Context()
	l := open(t, Options{URL: external(t, server.Options{MaxPayload: 4096, JetStreamLimits: server.JSLimitOpts{MaxBatchSize: 20}})})
	a := takeOver(t, l, ignore)
	_, err := a.Append(ctx, pod(strings.Repeat("x", 4096)))
	wantError(t, err, record.ErrTooLarge, "")
	must(a.Append(ctx, pods(100)...))
	if head := must(l.Read(ctx, Cursor{}, ignore)); head.Seq != 101 {
		t.Fatalf("the head is %d", head.Seq)
	}
}

func TestSubjects(t *testing.T) {
	ctx, l := t.Context(), open(t, Options{})
	a := takeOver(t, l, ignore)
	for name, want := range map[string]string{
		"orders-1":                  "demo.orders-1",
		"a.b":                       "demo.a_b",
		"a_b":                       "demo.a%5Fb",
		"":                          "-.-",
		"-":                         "demo.%2D",
		"*":                         "demo.%2A",
		"..>":                       "demo.__%3E",
		"a b\r\nPUB x 0\r\n":        "demo.a%20b%0D%0A%50%55%42%20x%200%0D%0A",
		"é":                         "demo.%C3%A9",
		strings.Repeat("x", 10_000): "demo." + strings.Repeat("x", maxToken),
	} {
		r := pod("p")
		r.Observation.Cluster = name
		stored := must(a.Append(ctx, r))[0]
		if got := must(l.stream.GetMsg(ctx, stored.Seq)).Subject; got != "ops.eu-1.observation."+want ||
			stored.Observation.Cluster != name {
			t.Errorf("%.20q has subject %s", name, got)
		}
	}
}
