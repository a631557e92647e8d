package kubeconfig

import (
	"context"
	"fmt"
	"time"
)

// Within returns what ask does, but leaves it behind when time is up, since a kubeconfig's credential plugin heeds no context.
func Within[T any](ctx context.Context, timeout time.Duration, ask func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("no answer came in %s", timeout))
	defer cancel()
	var answer, none T
	done := make(chan error, 1)
	go func() {
		var err error
		answer, err = ask(ctx)
		done <- err
	}()
	select {
	case err := <-done:
		if err == nil || ctx.Err() == nil {
			return answer, err
		}
	case <-ctx.Done():
	}
	return none, context.Cause(ctx)
}
