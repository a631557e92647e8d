package uplink

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go"
	"k8s.io/client-go/dynamic"

	"github.com/opslog/opslog/events/attest"
	"github.com/opslog/opslog/events/link"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store"
)

const (
	// clockSkew is how far a sender's clock may be ahead.
	clockSkew = 5 * time.Minute
	// refusalPause bounds how fast anyone who reaches the hub can fill the log.
	refusalPause = 100 * time.Millisecond
)

// Inbox turns the hub's commands into OpsRequests and OpsRollouts, one at a time.
//
// A command is recorded as accepted before it is applied, and the hub delivers
// it until its result is recorded too. So after a crash between the two, the
// inbox looks for the op that it may have made; and a command that the log
// knows from another parcel is a replay.
type Inbox struct {
	// Mode says which controls the site keeps.
	Mode record.Enforcer
	Site string
	// Senders is the file of those whose commands are run. Without one, all are refused.
	Senders string
	// Namespaces is empty if the engine watches all.
	Namespaces []string
	Views      *store.Store
	Append     func(context.Context, ...*record.Record) ([]*record.Record, error)
	Kube       dynamic.Interface
	Stamper    *attest.Stamper
	Logger     *slog.Logger
}

// history is what the log says of a parcel.
type history struct {
	log string
	// last is the parcel's latest record, if any. seen says that the command has come in this parcel or another.
	last *record.Record
	seen bool
}

func (in *Inbox) take(ctx context.Context, request *nats.Msg) ([]byte, error) {
	d := record.Delivery{Command: link.CommandID(request.Data), Parcel: fmt.Sprintf("%.64s", request.Header.Get(link.HeaderParcel))}
	var known history
	err := in.Views.Read(func(tx *store.Tx) (err error) {
		known.log, known.seen = tx.Cursor().Log, tx.Delivered(d.Command)
		known.last, err = tx.Delivery(d.Command, d.Parcel)
		return err
	})
	concluded := known.last != nil && known.last.Delivery.Result != record.DeliveryAccepted
	if err != nil || concluded {
		return nil, err
	}
	var senders link.Senders
	if in.Senders != "" {
		// It is read each time, so that taking a sender out needs no restart.
		if senders, err = link.ReadSenders(in.Senders); err != nil {
			return nil, err
		}
	}
	command, sender, refusal := senders.Open(request.Data)
	d.Sender, d.Verb, d.Cluster, d.Op, d.Expires = sender, command.Verb, command.Cluster, command.Op, command.Expires
	d.Kind = command.Kind
	if in.Senders == "" {
		refusal = link.Refuse(record.DeliveryNotOptedIn, "the site takes no commands: its engine has no --hub-senders, or only observes")
	} else if refusal == nil {
		refusal = in.judge(command, known)
	}

	if known.last != nil {
		// It may have been applied before it expired, or before its sender was taken out.
		d = *known.last.Delivery
		if d.UID, err = in.applied(ctx, known.last); err != nil || d.UID != "" {
			return nil, in.conclude(ctx, d, nil, err)
		}
	} else if refusal == nil {
		d.Result = record.DeliveryAccepted
		if err := in.record(ctx, d); err != nil {
			return nil, err
		}
	}
	if refusal == nil {
		d.UID, refusal, err = in.apply(ctx, d, command)
	}
	return nil, in.conclude(ctx, d, refusal, err)
}

func (in *Inbox) judge(c link.Command, known history) *link.Refusal {
	switch left := time.Until(c.Expires); {
	case c.Site != in.Site || c.Log != known.log:
		return link.Refuse(record.DeliveryWrongSite, "it is for log %.64s of site %.64s", c.Log, c.Site)
	case known.seen && known.last == nil:
		return link.Refuse(record.DeliveryReplayed, "the same command has come before")
	case left <= 0:
		return link.Refuse(record.DeliveryExpired, "it expired %s before it could run, by the site's clock", -left.Round(time.Second))
	case left > c.Lifetime()+clockSkew:
		return link.Refuse(record.DeliveryMalformed, "it is valid for more than %s, by the site's clock", c.Lifetime())
	case !in.watches(c.Cluster.Namespace):
		return link.Refuse(record.DeliveryForbidden, "the site's engine does not watch namespace %q", c.Cluster.Namespace)
	}
	return nil
}

// conclude records the result, unless err says that there is none yet.
func (in *Inbox) conclude(ctx context.Context, d record.Delivery, refusal *link.Refusal, err error) error {
	if err != nil {
		return err
	}
	if d.Result = record.DeliveryApplied; refusal != nil {
		d.Result, d.Reason, d.Detail = record.DeliveryRefused, refusal.Reason, refusal.Detail
		defer time.Sleep(refusalPause)
	}
	in.Logger.Info("a command came from the hub", "sender", d.Sender.Name, "verb", d.Verb, "op", d.Op,
		"result", d.Result, "reason", d.Reason)
	return in.record(ctx, d)
}

// record has no time limit: a record that was given up on could still be stored, unknown to the next delivery.
func (in *Inbox) record(ctx context.Context, d record.Delivery) error {
	_, err := in.Append(ctx, &record.Record{Delivery: &d})
	return err
}
