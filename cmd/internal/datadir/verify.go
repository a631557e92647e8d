package datadir

import (
	"context"
	"errors"
	"fmt"

	"github.com/opslog/opslog/events/log"
	"github.com/opslog/opslog/events/proof"
)

// Verify checks the log of a stopped engine, which may be too damaged for an engine to start on. It writes nothing.
func Verify(ctx context.Context, folder Folder, keys *proof.Keys, earlier string) (proof.Report, error) {
	unlock, err := folder.lockToRead()
	if err != nil {
		return proof.Report{}, err
	}
	defer unlock()
	siteLog, err := folder.readLog(ctx, nil)
	if errors.Is(err, log.ErrNoLog) {
		return proof.Report{}, fmt.Errorf("%s holds no log: %w", folder.Dir, err)
	}
	if errors.Is(err, log.ErrBroken) {
		return proof.Report{Keys: keys.Public(), Fault: proof.Faultf(0, "%s", err)}, nil
	}
	if err != nil {
		return proof.Report{}, err
	}
	defer siteLog.Close()
	report, err := proof.Verify(siteLog.Stored(ctx), keys, proof.Held{Earlier: earlier})
	// Damage matters more than a fault that names no record, such as that nothing is signed yet.
	if err == nil && siteLog.Fault() != nil && (report.Fault == nil || report.Fault.First == 0) {
		report.Fault = proof.Faultf(0, "%s", siteLog.Fault())
	}
	return report, err
}
