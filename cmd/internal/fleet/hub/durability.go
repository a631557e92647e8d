package hub

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/opslog/opslog/events/link"
	"github.com/opslog/opslog/events/log"
)

// healthEvery is how often an external server is asked about its streams.
const healthEvery = 2 * time.Second

// inspect puts a monitoring request to the server that the hub is connected to.
func (b *bus) inspect(ctx context.Context, kind string, request, answer any) error {
	ctx, cancel := context.WithTimeout(ctx, link.Timeout)
	defer cancel()
	question, _ := json.Marshal(request) // It is one of the server's own types.
	reply, err := b.system.RequestWithContext(ctx, "$SYS.REQ.SERVER."+b.system.ConnectedServerId()+"."+kind, question)
	if err == nil {
		err = json.Unmarshal(reply.Data, &server.ServerAPIResponse{Data: answer})
	}
	if err != nil {
		return fmt.Errorf("ask the hub's bus for its %s: %w", strings.ToLower(kind), err)
	}
	return nil
}

// checkSettings fails if an external server could lose what it has acknowledged, or refuse a record.
func (b *bus) checkSettings(ctx context.Context) error {
	if b.embedded != nil {
		return nil
	}
	var varz log.Varz
	if err := b.inspect(ctx, "VARZ", server.VarzOptions{}, &varz); err != nil {
		return err
	}
	if err := varz.CheckSync(); err != nil {
		return err
	}
	if b.system.MaxPayload() < log.MaxPayload {
		return fmt.Errorf("the server %s needs a max_payload of %d", varz.Name, log.MaxPayload)
	}
	return nil
}

// refusing returns why a stream takes no writes.
func (b *bus) refusing() error {
	if b.embedded != nil {
		return b.embedded.Refusing()
	}
	if failure := b.writeFailure.Load(); failure != nil {
		return errors.New(*failure + "; restart that server")
	}
	return nil
}

// watchWrites notes when an external server has a stream that refuses writes, which it does until it is restarted.
func (b *bus) watchWrites(ctx context.Context) {
	for ticks := time.Tick(healthEvery); b.embedded == nil; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		var health server.HealthStatus
		if b.inspect(ctx, "HEALTHZ", server.HealthzOptions{Details: true}, &health) != nil {
			continue // A bus that is out of reach shows as that.
		}
		var failure *string
		for _, problem := range health.Errors {
			if strings.Contains(problem.Error, "write error") {
				failure = new("on the server " + b.system.ConnectedServerName() + ", " + problem.Error)
			}
		}
		b.writeFailure.Store(failure)
	}
}
