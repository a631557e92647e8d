package log

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go/jetstream"
)

const noticesKey = "notices"

// Notices is what a site's engines have posted, and have yet to. It lies beside the log,
// so that a standby finds it, and is no part of the history that hubs and bundles get.
type Notices struct{ log *Log }

// Notices returns the place that only the active engine may use.
func (l *Log) Notices() Notices { return Notices{l} }

// Load returns what was last saved, or nil.
func (n Notices) Load(ctx context.Context) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	bucket, err := n.log.js.KeyValue(ctx, bucketPrefix+n.log.site)
	var entry jetstream.KeyValueEntry
	if err == nil {
		entry, err = bucket.Get(ctx, noticesKey)
	}
	switch {
	case errors.Is(err, jetstream.ErrBucketNotFound), errors.Is(err, jetstream.ErrKeyNotFound):
		return nil, n.log.confirmAbsent(ctx, noticesKey)
	case err != nil:
		return nil, err
	case len(entry.Value()) == 0:
		return nil, nil
	}
	// A replica that lags may have answered. Only the leader takes a write, and only on top of the latest value.
	_, err = bucket.Update(ctx, noticesKey, entry.Value(), entry.Revision())
	return entry.Value(), err
}

// Save replaces the value, durably.
func (n Notices) Save(ctx context.Context, value []byte) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	bucket, err := n.log.bucket(ctx)
	if err == nil {
		_, err = bucket.Put(ctx, noticesKey, value)
	}
	return err
}
