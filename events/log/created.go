package log

import (
	"context"
	"time"
)

// Created returns when the log's stream was made. A restored log has the id of the original, and a later stream.
func (l *Log) Created(ctx context.Context) (time.Time, error) {
	info, err := l.info(ctx)
	if err != nil {
		return time.Time{}, err
	}
	return info.Created, nil
}
