package hub

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/log"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/store"
)

const (
	eventsStream = "OPSLOG_EVENTS"
	eventsPrefix = "opslog.ops."
	eventsAge    = 7 * 24 * time.Hour
	// eventsDuplicates covers a hub that crashes, and publishes again what it had not noted as done.
	eventsDuplicates = time.Hour
)

// ensureEvents makes the stream of op results, in an account that no site is in.
func (h *Hub) ensureEvents(ctx context.Context) error {
	_, err := ensureStream(ctx, h.events, jetstream.StreamConfig{
		Name: eventsStream, Subjects: []string{eventsPrefix + ">"}, Storage: jetstream.FileStorage,
		MaxAge: eventsAge, Duplicates: eventsDuplicates, DenyDelete: true, DenyPurge: true,
	})
	if err != nil {
		return fmt.Errorf("the stream of events: %w", err)
	}
	return nil
}

// cloudEvent is a CloudEvent 1.0 in its JSON format.
type cloudEvent struct {
	SpecVersion     string    `json:"specversion"`
	ID              string    `json:"id"`
	Source          string    `json:"source"`
	Type            string    `json:"type"`
	Subject         string    `json:"subject"`
	Time            time.Time `json:"time"`
	DataContentType string    `json:"datacontenttype"`
	Data            result    `json:"data"`
}

// result is how an op ended, and who asked for it.
type result struct {
	explain.Op
	Actor    string `json:"actor"`
	Verified bool   `json:"verified"`
}

// publishResults publishes, in order, the ops that have ended since it last did.
func (f *follower) publishResults(ctx context.Context) error {
	return f.store.Read(func(tx *store.Tx) error {
		for f.Published < f.at.Seq {
			r, err := tx.Record(f.Published + 1)
			if err == nil && r.Decision != nil && time.Since(r.Time) < eventsAge {
				err = f.publishEndings(ctx, tx, r)
			}
			if err != nil {
				return err
			}
			f.Published++
		}
		return nil
	})
}

func (f *follower) publishEndings(ctx context.Context, tx *store.Tx, r *record.Record) error {
	for _, state := range r.Decision.Ops {
		row, _ := tx.Op(r.Decision.Cluster, state.UID)
		if row.Last != r.Seq {
			continue
		}
		op, err := explain.Heading(tx, row)
		if err != nil {
			return err
		}
		op.Site = f.site
		entry, _ := tx.Audit(row.First)
		ending := outcome(state.Status.Phase)
		event := cloudEvent{
			SpecVersion: "1.0", ID: fmt.Sprintf("%s/%d/%s", r.Log, r.Seq, op.UID), Source: "/opslog/sites/" + f.site,
			Type: "io.opslog.op." + ending, Subject: op.Namespace + "/" + op.Name, Time: r.Time,
			DataContentType: "application/json", Data: result{op, entry.Actor.Name, entry.Actor.Verified},
		}
		message := nats.NewMsg(eventsPrefix + strings.Join([]string{f.site, log.Token(op.Namespace), log.Token(op.Cluster), ending}, "."))
		message.Header.Set("Content-Type", "application/cloudevents+json")
		if message.Data, err = json.Marshal(event); err != nil {
			return err
		}
		// The ID is partly the site's own text, so a header gets only its hash.
		id := record.Hash([]byte(event.Source + " " + event.ID))
		if _, err := f.hub.events.PublishMsg(ctx, message, jetstream.WithMsgID(id)); err != nil {
			return fmt.Errorf("publish an event: %w", err)
		}
	}
	return nil
}

func outcome(phase opsv1.OpsPhase) string {
	if phase == opsv1.OpsSucceed {
		return "succeeded"
	}
	return strings.ToLower(string(phase))
}
