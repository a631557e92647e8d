package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"

	"github.com/opslog/opslog/events/log"
	"github.com/opslog/opslog/events/proof"
	"github.com/opslog/opslog/executor/audit"
)

// KeyFile is where the site's signing keys are, unless --signing-key names another file.
func (f Folder) KeyFile() string { return filepath.Join(f.Dir, "signing.key") }

func (f Folder) readSigningKeys() (*proof.Keys, error) {
	path := cmp.Or(f.SigningKey, f.KeyFile())
	keys, err := proof.ReadKeys(path)
	if err == nil && !keys.CanSign() {
		err = fmt.Errorf("%s holds no private key; make one with `opslog keys rotate`", path)
	}
	return keys, err
}

// signingKeys returns a function that reads the keys afresh, so that a rotation needs no restart.
func (e *engine) signingKeys() (func() *proof.Keys, error) {
	last, err := e.readSigningKeys()
	if err != nil {
		return nil, fmt.Errorf("the signing key: %w", err)
	}
	var mu sync.Mutex
	return func() *proof.Keys {
		mu.Lock()
		defer mu.Unlock()
		if keys, err := e.readSigningKeys(); err != nil {
			e.Logger.Error("the signing key cannot be read; using the last one", "error", err)
		} else {
			last = keys
		}
		return last
	}, nil
}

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
	report, err := proof.Verify(audit.Stored(siteLog)(ctx), keys, proof.Held{Earlier: earlier})
	// Damage matters more than a fault that names no record, such as that nothing is signed yet.
	if err == nil && siteLog.Fault() != nil && (report.Fault == nil || report.Fault.First == 0) {
		report.Fault = proof.Faultf(0, "%s", siteLog.Fault())
	}
	return report, err
}
