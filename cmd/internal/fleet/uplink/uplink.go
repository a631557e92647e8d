// Package uplink is a site's end of the link to its hub. It answers the hub's
// polls, keeps its mirror fed, and takes in commands. No op waits for any of it.
package uplink

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/nats-io/nats.go"

	"github.com/opslog/opslog/events/link"
	"github.com/opslog/opslog/events/log"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/audit"
	"github.com/opslog/opslog/store"
)

const (
	// batchBytes fits the smallest payload limit that a bus has by default.
	batchBytes = 512 << 10
	// backlog bounds the requests that wait on one subject. The hub asks again.
	backlog = 4
)

// mirrorID is empty in a poll that asks for no feed.
var mirrorID = regexp.MustCompile(`^[a-z0-9]{0,64}$`)

// Uplink serves one term of a site's active engine.
type Uplink struct {
	Site   string
	Epoch  record.Epoch
	Log    *log.Log
	Views  *store.Store
	Signer *audit.Signer
	Inbox  *Inbox
	// Active returns an error once another engine may have taken over.
	Active func() error
	Logger *slog.Logger

	// noted is what the bus was last told that the hub holds.
	noted *link.Cursor
}

// Retain keeps a log from being trimmed until its hub has been heard.
func Retain(ctx context.Context, siteLog *log.Log) error {
	if mirrored, err := siteLog.Mirrored(ctx); err != nil || mirrored != math.MaxUint64 {
		return err
	}
	return siteLog.SetMirrored(ctx, log.Cursor{})
}

type answerer func(context.Context, *nats.Msg) ([]byte, error)

// Run answers the hub until ctx ends.
func (u *Uplink) Run(ctx context.Context) error {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	subjects := link.Subjects(u.Site)
	for subject, answer := range map[string]answerer{
		subjects.Poll(): u.report, subjects.Records(): u.records, subjects.Command(): u.Inbox.take, subjects.Control() + ".>": u.resume,
	} {
		requests := make(chan *nats.Msg, backlog)
		subscription, err := u.Log.Conn().ChanSubscribe(subject, requests)
		if err != nil {
			return err
		}
		running.Go(func() {
			defer func() { _ = subscription.Unsubscribe() }() // It fails only on a closed connection.
			u.serve(ctx, requests, answer)
		})
	}
	<-ctx.Done()
	return nil
}

func (u *Uplink) serve(ctx context.Context, requests <-chan *nats.Msg, answer answerer) {
	subjects := link.Subjects(u.Site)
	for said := ""; ; {
		var request *nats.Msg
		select {
		case <-ctx.Done():
			return
		case request = <-requests:
		}
		// The hub chooses the reply subject, and could name one of the log's.
		if u.Active() != nil || !subjects.IsReply(request.Reply) {
			continue
		}
		data, err := answer(ctx, request)
		reply := nats.NewMsg(request.Reply)
		if err == nil {
			reply.Data, said = data, ""
		} else {
			if ctx.Err() == nil && said != err.Error() {
				said = err.Error()
				u.Logger.Warn("a request of the hub failed", "subject", request.Subject, "error", err)
			}
			// A mirror backs off after an error, but watches for its feed after silence.
			if strings.HasPrefix(request.Subject, subjects.Control()) {
				continue
			}
			reply.Data = []byte(err.Error())
			reply.Header.Set(link.HeaderError, "1")
		}
		_ = request.RespondMsg(reply) // The hub asks again.
	}
}

func (u *Uplink) resume(ctx context.Context, request *nats.Msg) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, link.Timeout)
	defer cancel()
	return u.Log.Resume(ctx, strings.TrimPrefix(request.Subject, link.Subjects(u.Site).Control()+"."))
}

func (u *Uplink) report(ctx context.Context, request *nats.Msg) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, link.Timeout)
	defer cancel()
	var poll link.Poll
	if err := json.Unmarshal(request.Data, &poll); err != nil || !mirrorID.MatchString(poll.Mirror) {
		return nil, errors.New("the poll cannot be read")
	}
	head, err := u.Signer.Head(u.Views)
	if err != nil {
		return nil, err
	}
	report := link.Report{
		Checkpoint: head.Checkpoint, Keys: head.Keys, Mode: u.Epoch.Mode, Version: u.Epoch.Version, Commands: u.Inbox.Senders != "",
	}
	if report.First, report.Last, err = u.Log.Extent(ctx); err != nil {
		return nil, err
	}
	held := poll.Held
	if held.Seq > 0 && held.Seq <= head.Size {
		raw, err := store.Get(u.Views, func(tx *store.Tx) ([]byte, error) { return tx.Stored(held.Seq) })
		if err != nil {
			return nil, err
		}
		report.Hash = record.Hash(raw)
	}
	// Otherwise the hub has another log, or a record that is yet to be folded here.
	if report.Hash == held.Hash {
		if err := u.feed(ctx, poll); err != nil {
			return nil, err
		}
	}
	return json.Marshal(report)
}

func (u *Uplink) feed(ctx context.Context, poll link.Poll) error {
	if u.noted == nil || *u.noted != poll.Held {
		if err := u.Log.SetMirrored(ctx, log.Cursor(poll.Held)); err != nil {
			return fmt.Errorf("note what the hub holds: %w", err)
		}
		if u.noted == nil {
			u.Logger.Info("heard from the hub", "mirrored", poll.Held.Seq)
		}
		u.noted = &poll.Held
	}
	if poll.Mirror == "" {
		return nil
	}
	if err := u.Log.Feed(ctx, poll.Mirror, link.Subjects(u.Site).Feed(poll.Mirror), poll.Held.Seq+1); err != nil {
		return fmt.Errorf("feed the mirror: %w", err)
	}
	return nil
}

// records answers from the views, which also have what was trimmed from the stream.
func (u *Uplink) records(_ context.Context, request *nats.Msg) (lines []byte, err error) {
	from, err := strconv.ParseUint(string(request.Data), 10, 64)
	if err != nil {
		return nil, errors.New("that is not the number of a record")
	}
	err = u.Views.Read(func(tx *store.Tx) error {
		for seq, head := from, tx.Cursor().Seq; seq <= head; seq++ {
			raw, err := tx.Stored(seq)
			full := seq > from && len(lines)+len(raw) > batchBytes
			if err != nil || full {
				return err
			}
			lines = append(append(lines, raw...), '\n')
		}
		return nil
	})
	return lines, err
}
