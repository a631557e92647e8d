package log

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

var (
	errNoLeader = errors.New("the stream's replicas have no leader")
	errStore    = errors.New("the embedded server cannot read its store")
)

// Unavailable reports whether err is an outage of the bus, which waiting can cure.
func Unavailable(err error) bool {
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok {
		busy := refusal.Code == http.StatusServiceUnavailable && refusal.ErrorCode != jetstream.JSErrCodeJetStreamNotEnabledForAccount
		return busy || refusedWith(err, codeNoPeers, codeStreamOffline)
	}
	if _, ok := errors.AsType[*net.OpError](err); ok {
		return true
	}
	return slices.ContainsFunc([]error{
		errNoLeader, errStore, errNoMonitor, io.EOF, context.DeadlineExceeded,
		nats.ErrNoServers, nats.ErrTimeout, nats.ErrNoResponders, nats.ErrReconnectBufExceeded, nats.ErrConnectionReconnecting,
	}, func(outage error) bool { return errors.Is(err, outage) })
}

// Healthy returns nil, or what can be told without trying of why a commit would fail.
func (l *Log) Healthy() error {
	if err := l.room(); err != nil {
		return err
	}
	if !l.bus.conn.IsConnected() {
		return fmt.Errorf("the bus at %s is unreachable", l.bus.where)
	}
	if l.bus.embedded != nil {
		return l.bus.embedded.Refusing()
	}
	return nil
}

func refusedWith(err error, codes ...jetstream.ErrorCode) bool {
	refusal, ok := errors.AsType[*jetstream.APIError](err)
	return ok && slices.Contains(codes, refusal.ErrorCode)
}

// Replicated reports whether more than one server holds the log.
func (l *Log) Replicated() bool { return l.files == nil && l.stream.CachedInfo().Config.Replicas > 1 }

// Leader names the server whose copy of a replicated log is read by number.
func (l *Log) Leader(ctx context.Context) (string, error) {
	info, err := l.info(ctx)
	if err != nil || info.Cluster == nil {
		return "", err
	}
	return info.Cluster.Leader, nil
}

// ChangeReplica asks the stream's leader to step down. Only the leader says
// that a record is missing, so this gets round damage to its copy.
func (l *Log) ChangeReplica(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, firstAttemptTimeout)
	defer cancel()
	_, err := l.bus.conn.RequestWithContext(ctx, "$JS.API.STREAM.LEADER.STEPDOWN."+streamPrefix+l.site, nil)
	return err
}

// Damaged reports whether err says that the log lacks or contradicts what it once held, which waiting cannot cure.
func Damaged(err error) bool { return errors.Is(err, ErrBroken) || errors.Is(err, ErrForeignCursor) }
