package server

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/executor/replay"
	"github.com/opslog/opslog/store"
)

// The records that one request reads.
const (
	defaultPage = 2000
	maxPage     = 10000
)

func (s *server) clusters(q *query) (any, error) {
	return explain.ListClusters(s.Views, q.subject().Namespace)
}

func (s *server) why(q *query) (any, error) {
	clock := q.clock(s)
	if q.err != nil {
		return nil, q.err
	}
	answer, err := explain.Why(s.Views, q.subject(), clock)
	return s.markStale(answer), err
}

// markStale makes an answer say so if the engine is not ready.
func (s *server) markStale(answer explain.Answer) explain.Answer {
	if err, since := s.Ready(), s.staleSince(); err != nil && !since.IsZero() {
		answer.MarkStale(err.Error(), since)
	}
	return answer
}

func (s *server) timeline(q *query) (any, error) {
	window := q.window()
	window.Verbose = q.flag("verbose")
	clock := q.clock(s)
	if q.err != nil {
		return nil, q.err
	}
	return explain.Tell(s.Views, q.subject(), window, clock)
}

func (s *server) replay(q *query) (any, error) {
	limit := q.count("limit", defaultPage, maxPage)
	if q.err != nil {
		return nil, q.err
	}
	return explain.Replay(s.Views, s.Planner, q.subject(), q.values.Get("cursor"), limit)
}

func (s *server) moment(q *query) (any, error) { return s.patchedMoment(q, nil) }

func (s *server) whatIf(q *query) (any, error) {
	body, err := io.ReadAll(io.LimitReader(q.request.Body, replay.MaxPatchBytes+1))
	if err != nil {
		return nil, explain.Invalid("read the what-if: %s", err)
	}
	patches, err := replay.ParsePatches(body)
	if err != nil {
		return nil, err
	}
	return s.patchedMoment(q, patches)
}

func (s *server) patchedMoment(q *query, patches []replay.Patch) (any, error) {
	at := q.point("at")
	if q.err != nil {
		return nil, q.err
	}
	m, err := explain.At(s.Views, s.Planner, q.subject(), at, patches)
	if err != nil {
		return nil, err
	}
	return s.withoutFormerObjects(m)
}

func (s *server) record(q *query) (any, error) {
	seq, err := strconv.ParseUint(q.request.PathValue("seq"), 10, 64)
	if err != nil {
		return nil, explain.Invalid("%q is not a record number", q.request.PathValue("seq"))
	}
	r, err := store.Get(s.Views, func(tx *store.Tx) (*record.Record, error) {
		if tx.Hides(seq) {
			return nil, store.ErrNoRecord
		}
		return tx.Record(seq)
	})
	if errors.Is(err, store.ErrNoRecord) {
		err = fmt.Errorf("record %d: %w", seq, explain.ErrNotFound)
	}
	if err != nil {
		return nil, err
	}
	return json.RawMessage(r.Raw), nil
}

func (s *server) lanes(q *query) (any, error) {
	window := q.window()
	if q.err != nil {
		return nil, q.err
	}
	return explain.Chart(s.Views, q.subject(), window)
}
