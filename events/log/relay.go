package log

import (
	"context"
	"time"

	"github.com/nats-io/nats.go"
)

// relayTimeout is well below the time for which the API server waits for a webhook.
const relayTimeout = time.Second

// relaySubject lies outside the stream, so nothing that is relayed is stored.
func (l *Log) relaySubject() string { return "opslog.relay." + l.site }

// Relay hands a message from a standby to the active engine, and waits until that has taken it.
func (l *Log) Relay(ctx context.Context, message []byte) error {
	ctx, cancel := context.WithTimeout(ctx, relayTimeout)
	defer cancel()
	_, err := l.bus.conn.RequestWithContext(ctx, l.relaySubject(), message)
	return err
}

// Relayed calls take with each such message, until stop is called.
func (l *Log) Relayed(take func(message []byte)) (stop func(), err error) {
	subscription, err := l.bus.conn.Subscribe(l.relaySubject(), func(m *nats.Msg) {
		take(m.Data)
		_ = m.Respond(nil) // The sender gives up by itself.
	})
	return func() { _ = subscription.Unsubscribe() }, err
}
