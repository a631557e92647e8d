package engine

import (
	"fmt"
	"slices"
	"sync"

	"github.com/opslog/opslog/cmd/internal/datadir"
	"github.com/opslog/opslog/events/proof"
)

// signingKeys returns a function that reads the keys afresh, so that a rotation needs no restart.
func (e *engine) signingKeys() (func() *proof.Keys, error) {
	last, err := e.ReadSigningKeys()
	if err != nil {
		return nil, fmt.Errorf("the signing key: %w", err)
	}
	var mu sync.Mutex
	return func() *proof.Keys {
		mu.Lock()
		defer mu.Unlock()
		if keys, err := e.ReadSigningKeys(); err != nil {
			e.Logger.Error("the signing key cannot be read; using the last one", "error", err)
		} else {
			last = keys
		}
		return last
	}, nil
}

// checkKeys fails unless this engine has the keys of the log's last writer. The views must be up with the log.
func (t *term) checkKeys() error {
	last, err := datadir.LastEpoch(t.store)
	switch {
	case err != nil:
		return err
	case t.ReplaceKeys:
		// It holds only until the log has taken these keys up.
		t.ReplaceKeys = last.DigestKeyID != t.epoch.DigestKeyID || last.SigningKey != t.epoch.SigningKey
	case last.DigestKeyID != "" && last.DigestKeyID != t.epoch.DigestKeyID:
		return fmt.Errorf("the log was written with another digest key than this engine's: %s", datadir.DigestKeyAdvice)
	// A rotation keeps the old public keys, but may reach a running standby after the active engine.
	case t.Bus != "" && !t.established && last.SigningKey != "" && !slices.Contains(t.notary.Keys().Public(), last.SigningKey):
		return fmt.Errorf("the log is signed with a key that this engine lacks: %s", datadir.SigningKeyAdvice)
	}
	return nil
}
