package web_test

import (
	"context"
	"iter"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/opslog/opslog/cmd/internal/server"
	"github.com/opslog/opslog/cmd/internal/server/web"
	"github.com/opslog/opslog/events/proof"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/audit"
	"github.com/opslog/opslog/projector"
	"github.com/opslog/opslog/store"
)

// A signedEngine serves a log that can be verified and exported: a stream's records, and then any that are added.
type signedEngine struct {
	*engine
	keys    *proof.Keys
	records []*record.Record
}

func newSignedEngine(t *testing.T, s *stream) *signedEngine {
	keys, err := proof.RotateFile(filepath.Join(t.TempDir(), "signing.key"))
	must(t, err)
	e := &signedEngine{engine: &engine{stream: s, t: t}, keys: keys}
	must(t, s.play(t).Read(func(tx *store.Tx) error {
		for seq := range tx.Cursor().Seq {
			r, err := tx.Record(seq + 1)
			if err != nil {
				return err
			}
			e.chain(*r)
		}
		return nil
	}))
	e.add()
	listener := httptest.NewServer(web.Handler(web.About{}, e.engine))
	t.Cleanup(listener.Close)
	e.url = listener.URL + "/"
	return e
}

func (e *signedEngine) chain(r record.Record) {
	r.Site, r.Log, r.Seq, r.Term, r.Prev = "default", "log", uint64(len(e.records)+1), 1, ""
	if len(e.records) > 0 {
		last := e.records[len(e.records)-1]
		if r.Prev, r.Term = last.Hash, last.Term; r.Epoch != nil {
			r.Term++
		}
	}
	raw, err := record.Encode(&r)
	must(e.t, err)
	decoded, err := record.Decode(raw)
	must(e.t, err)
	e.records = append(e.records, decoded)
}

// add appends records, a minute apart, and serves the log as it then is.
func (e *signedEngine) add(more ...record.Record) {
	for _, r := range more {
		e.now = e.now.Add(time.Minute)
		r.Time = e.now
		e.chain(r)
	}
	views, records, now := store.Memory(), slices.Clone(e.records), e.now
	_, err := projector.Apply(views, records)
	must(e.t, err)
	signer := &audit.Signer{Keys: func() *proof.Keys { return e.keys }, Log: func(context.Context) iter.Seq2[[]byte, error] {
		return func(yield func([]byte, error) bool) {
			for _, r := range records {
				if !yield(r.Raw, nil) {
					return
				}
			}
		}
	}}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.api = server.NewHandler(server.Options{
		Views: views, Site: "default", Mode: "observe", Now: func() time.Time { return now }, Signer: signer,
	})
}

// restart adds a gap of one minute.
func (e *signedEngine) restart() {
	epoch := *e.records[0].Epoch
	epoch.UnwatchedSince = e.now
	e.add(record.Record{Epoch: &epoch})
}

func refusal(cluster record.Key, op string) record.Record {
	return record.Record{Delivery: &record.Delivery{Command: op, Parcel: op, Result: record.DeliveryRefused, Reason: "Expired",
		Sender: record.Actor{Name: "hub:alice", Verified: true}, Cluster: cluster, Op: op}}
}
