package main

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/opslog/opslog/events/log"
	"github.com/opslog/opslog/events/record"
)

// withBareStream opens the stream of a data folder with none of opslog's code between.
func withBareStream(ctx context.Context, data string, fn func(*nats.Conn, jetstream.Stream) error) error {
	bus, err := server.NewServer(&server.Options{
		DontListen: true, NoSigs: true, JetStream: true, SyncAlways: true, StoreDir: filepath.Join(data, "log"),
	})
	if err != nil {
		return err
	}
	bus.Start()
	defer bus.WaitForShutdown()
	defer bus.Shutdown()
	conn, err := nats.Connect("", nats.InProcessServer(bus))
	if err != nil {
		return err
	}
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err != nil {
		return err
	}
	stream, err := js.Stream(ctx, "OPSLOG_"+site)
	if err != nil {
		return err
	}
	return fn(conn, stream)
}

// bareRebuild copies each message, unread, into Pebble under its sequence.
func bareRebuild(ctx context.Context, data, scratch string) (time.Duration, error) {
	began := time.Now()
	// These are the settings of opslog rebuild.
	db, err := pebble.Open(scratch, &pebble.Options{MemTableSize: 32 << 20, CacheSize: 96 << 20, DisableWAL: true})
	if err != nil {
		return 0, err
	}
	err = withBareStream(ctx, data, func(_ *nats.Conn, stream jetstream.Stream) error {
		consumer, err := stream.OrderedConsumer(ctx, jetstream.OrderedConsumerConfig{})
		if err != nil {
			return err
		}
		messages, err := consumer.Messages(jetstream.PullMaxMessages(1024))
		if err != nil {
			return err
		}
		defer messages.Stop()
		batch := db.NewBatch()
		for seq, last := uint64(1), stream.CachedInfo().State.LastSeq; seq <= last && err == nil; seq++ {
			var msg jetstream.Msg
			if msg, err = messages.Next(); err == nil {
				err = batch.Set(binary.BigEndian.AppendUint64(nil, seq), msg.Data(), nil)
			}
			if err == nil && (seq%512 == 0 || seq == last) {
				err = errors.Join(batch.Commit(pebble.NoSync), batch.Close())
				batch = db.NewBatch()
			}
		}
		return err
	})
	err = errors.Join(err, db.Flush(), db.Close())
	took := time.Since(began)
	return took, errors.Join(err, os.RemoveAll(scratch))
}

const (
	appendWriters = 128
	appendsEach   = 100
)

// compareAppends has many writers each wait for one record at a time. Bare
// JetStream is then given the bytes that were stored, in the same commits.
func compareAppends(ctx context.Context, dir string, samples []*record.Record) error {
	const row, bareName = "appends a second", "bare JetStream"
	t := newTable(opslog, bareName)
	for round := range 5 {
		data := filepath.Join(dir, "appends-"+strconv.Itoa(round))
		commits, took, err := appendUnderLoad(ctx, data, samples)
		if err != nil {
			return err
		}
		t.add(row, opslog, appendWriters*appendsEach/took.Seconds())
		err = withBareStream(ctx, data, func(conn *nats.Conn, _ jetstream.Stream) error {
			began := time.Now()
			for i, commit := range commits {
				if err := publishBare(ctx, conn, strconv.Itoa(i), commit); err != nil {
					return err
				}
			}
			t.add(row, bareName, appendWriters*appendsEach/time.Since(began).Seconds())
			return nil
		})
		if err != nil {
			return err
		}
	}
	t.print([2]string{opslog, bareName})
	return nil
}

func appendUnderLoad(ctx context.Context, data string, samples []*record.Record) (commits [][][]byte, took time.Duration, err error) {
	siteLog, err := openLog(ctx, data)
	if err != nil {
		return nil, 0, err
	}
	defer siteLog.Close()
	appender, err := siteLog.Appender(ctx, log.Cursor{}, record.Epoch{}, func(stored []*record.Record) error {
		commit := make([][]byte, len(stored))
		for i, r := range stored {
			commit[i] = r.Raw
		}
		commits = append(commits, commit)
		return nil
	})
	if err != nil {
		return nil, 0, err
	}
	began := time.Now()
	var writers errgroup.Group
	for w := range appendWriters {
		writers.Go(func() (err error) {
			for i := 0; i < appendsEach && err == nil; i++ {
				_, err = appender.Append(ctx, samples[(w*appendsEach+i)%len(samples)])
			}
			return err
		})
	}
	err = writers.Wait()
	took = time.Since(began)
	return commits, took, errors.Join(err, appender.Close())
}

func publishBare(ctx context.Context, conn *nats.Conn, id string, commit [][]byte) error {
	for i, raw := range commit {
		msg := &nats.Msg{Subject: "ops." + site + ".bare", Data: raw}
		if len(commit) > 1 {
			msg.Header = nats.Header{server.JSBatchId: {id}, server.JSBatchSeq: {strconv.Itoa(i + 1)}}
		}
		if i < len(commit)-1 {
			if err := conn.PublishMsg(msg); err != nil {
				return err
			}
			continue
		}
		if len(commit) > 1 {
			msg.Header.Set(server.JSBatchCommit, "1")
		}
		reply, err := conn.RequestMsgWithContext(ctx, msg)
		if err != nil {
			return err
		}
		var ack server.JSPubAckResponse
		if err := json.Unmarshal(reply.Data, &ack); err != nil {
			return err
		}
		return ack.ToError()
	}
	return nil
}
