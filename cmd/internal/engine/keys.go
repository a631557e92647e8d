package engine

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/opslog/opslog/events/disk"
	"github.com/opslog/opslog/events/log"
	"github.com/opslog/opslog/events/proof"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store"
)

const (
	digestKeyLength = 32

	digestKeyAdvice = "restore it, or name it with --digest-key; " +
		"if it is lost for good, start once with --replace-keys, which changes every digest and may roll pods"
	signingKeyAdvice = "restore it, or name it with --signing-key; " +
		"if it is lost for good, start once with --replace-keys, and give auditors the new public key"
)

// digestKey returns the key of the digests that stand for secrets.
func (f Folder) digestKey() ([]byte, error) {
	path := cmp.Or(f.DigestKey, filepath.Join(f.Dir, digestKeyFile))
	key, err := os.ReadFile(path)
	if err == nil && len(key) != digestKeyLength {
		err = fmt.Errorf("%s is damaged: it must hold exactly %d bytes; restore it from a backup", path, digestKeyLength)
	}
	return key, err
}

func digestKeyID(key []byte) string {
	sum := sha256.Sum256(append([]byte("opslog digest key\n"), key...))
	return hex.EncodeToString(sum[:8])
}

// makeKeys makes the folder's own keys on first use. One that the log has used is lost, not new.
func (e *engine) makeKeys(ctx context.Context) error {
	digestPath, signingPath := filepath.Join(e.Dir, digestKeyFile), e.KeyFile()
	needDigest, needSigning := e.DigestKey == "" && absent(digestPath), e.SigningKey == "" && absent(signingPath)
	if !needDigest && !needSigning {
		return nil
	}
	written, signed, err := e.logInUse(ctx)
	lostDigest, lostSigning := needDigest && (written || !absent(e.views())), needSigning && signed
	switch {
	case err != nil:
		return err
	case lostDigest && !e.ReplaceKeys:
		return fmt.Errorf("%s is missing, and the log was written with such a key: %s", digestPath, digestKeyAdvice)
	case lostSigning && !e.ReplaceKeys:
		return fmt.Errorf("%s is missing, and the log was signed with such a key: %s", signingPath, signingKeyAdvice)
	case lostDigest, lostSigning:
		e.Logger.Warn("making keys in place of lost ones", "digest", lostDigest, "signing", lostSigning)
	}
	if needDigest {
		key := make([]byte, digestKeyLength)
		_, _ = rand.Read(key) // It never fails.
		err = disk.WriteFile(digestPath, key)
	}
	if needSigning && err == nil {
		_, err = proof.RotateFile(signingPath)
	}
	return err
}

func absent(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}

var errSigned = errors.New("the log is signed")

// logInUse reports whether the log has a record, and a checkpoint. One that cannot be read through is taken to have both.
func (f Folder) logInUse(ctx context.Context) (written, signed bool, err error) {
	siteLog, err := f.readLog(ctx, nil)
	if err == nil {
		defer siteLog.Close()
		_, err = siteLog.Read(ctx, log.Cursor{}, func(records []*record.Record) error {
			written = true
			if slices.ContainsFunc(records, func(r *record.Record) bool { return r.Checkpoint != nil }) {
				return errSigned
			}
			return nil
		})
	}
	switch {
	case errors.Is(err, errSigned), errors.Is(err, log.ErrBroken):
		return true, true, nil
	case errors.Is(err, log.ErrNoLog):
		return false, false, nil
	}
	return written, false, err
}

// checkKeys fails unless this engine has the keys of the log's last writer. The views must be up with the log.
func (t *term) checkKeys() error {
	last, err := lastEpoch(t.store)
	switch {
	case err != nil:
		return err
	case t.ReplaceKeys:
		// It holds only until the log has taken these keys up.
		t.ReplaceKeys = last.DigestKeyID != t.epoch.DigestKeyID || last.SigningKey != t.epoch.SigningKey
	case last.DigestKeyID != "" && last.DigestKeyID != t.epoch.DigestKeyID:
		return fmt.Errorf("the log was written with another digest key than this engine's: %s", digestKeyAdvice)
	// A rotation keeps the old public keys, but may reach a running standby after the active engine.
	case t.Bus != "" && !t.established && last.SigningKey != "" && !slices.Contains(t.notary.Keys().Public(), last.SigningKey):
		return fmt.Errorf("the log is signed with a key that this engine lacks: %s", signingKeyAdvice)
	}
	return nil
}

// lastEpoch returns the zero Epoch for views that have none.
func lastEpoch(views *store.Store) (epoch record.Epoch, err error) {
	err = views.Read(func(tx *store.Tx) error {
		seq := tx.LastEpoch()
		if seq == 0 {
			return nil
		}
		r, err := tx.Record(seq)
		if err == nil {
			epoch = *r.Epoch
		}
		return err
	})
	return epoch, err
}

// sealingKeys returns the site's keys. If those are lost too, what can be saved of a log is sealed with a key that nobody keeps.
func (f Folder) sealingKeys() (*proof.Keys, error) {
	keys, err := f.readSigningKeys()
	if !errors.Is(err, fs.ErrNotExist) || f.SigningKey != "" {
		return keys, err
	}
	text, err := proof.Rotated(nil)
	if err != nil {
		return nil, err
	}
	return proof.ParseKeys(text)
}
