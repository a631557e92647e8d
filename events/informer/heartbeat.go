package informer

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	heartbeatPeriod  = 2 * time.Second
	heartbeatTimeout = 5 * time.Second
)

// SilenceError says that the API server has stopped answering, so that what the sink knows may be out of date.
type SilenceError struct {
	// Since is the time of its last answer.
	Since time.Time
	Cause error
}

func (e *SilenceError) Error() string {
	return fmt.Sprintf("the API server has not answered since %s: %v", e.Since.UTC().Format(time.RFC3339), e.Cause)
}

func (e *SilenceError) Unwrap() error { return e.Cause }

// heartbeat keeps asking the API server, since a watch of one that hangs looks like a watch of one that has no news.
// It asks for a current list, which needs etcd too, of a name that no object has.
func (inf *Informers) heartbeat(ctx context.Context, src source) {
	src.selector.Fields = "metadata.name=-"
	answered := time.Now()
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		attempt, cancel := context.WithTimeout(ctx, heartbeatTimeout)
		defer cancel()
		switch _, err := src.list(attempt, metav1.ListOptions{}); {
		case ctx.Err() != nil:
		case err == nil:
			answered = time.Now()
			if inf.silence.Swap(nil) != nil {
				inf.logger.Info("the API server answers again")
			}
		default:
			if inf.silence.Swap(&SilenceError{answered, err}) == nil {
				inf.logger.Warn("the API server does not answer", "error", err)
			}
		}
	}, heartbeatPeriod)
}
