package server

import (
	"fmt"
	"slices"

	"github.com/opslog/opslog/cmd/internal/tails"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/store"
)

func (s *server) logs(q *query) (any, error) {
	if !q.subject().Named() {
		return nil, explain.Invalid("name an op or a Cluster")
	}
	cluster, err := store.Get(s.Views, func(tx *store.Tx) (record.Key, error) {
		_, cluster, err := q.subject().Resolve(tx)
		return cluster, err
	})
	if err != nil {
		return nil, err
	}
	return s.logsOf(q, cluster)
}

// logsOf returns the tails of a Cluster that the asker could have read in Kubernetes.
func (s *server) logsOf(q *query, cluster record.Key) (explain.Logs, error) {
	if s.Tails == nil {
		return tails.Kept{Notes: []string{"Pods' logs are kept only by the site's own engine, and reach no hub or file."}}.Logs(), nil
	}
	kept := s.Tails(cluster)
	err := s.Views.Read(func(tx *store.Tx) error {
		kept.Tails = slices.DeleteFunc(kept.Tails, func(tail tails.Tail) bool { return tx.Hides(tail.Seq) })
		for i, tail := range kept.Tails {
			if tail.Source == explain.TailContainer {
				pod, _ := tx.Object(record.Ref{Kind: record.KindPod, Namespace: tail.Pod.Namespace, Name: tail.Pod.Name})
				kept.Tails[i].PodGone = pod.Gone || pod.UID != tail.PodUID
			}
		}
		return nil
	})
	// With no login, the asker is the user who runs the engine, or root, and so holds its credentials.
	if user := q.user(); user != nil {
		kept.Tails = slices.DeleteFunc(kept.Tails, func(tail tails.Tail) bool {
			allowed, err := user.ReadsLog(q.request.Context(), tail.Pod, tail.PodCreated)
			switch {
			case err != nil:
				kept.Notes = append(kept.Notes, "Logs are not shown, because your right to read them cannot be checked just now.")
			case !allowed:
				kept.Notes = append(kept.Notes,
					fmt.Sprintf("Logs are not shown, because you may not get pods/log for them in namespace %s.", tail.Pod.Namespace))
			}
			return !allowed
		})
	}
	return kept.Logs(), err
}
