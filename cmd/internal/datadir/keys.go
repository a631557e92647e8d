package datadir

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"github.com/opslog/opslog/events/disk"
	"github.com/opslog/opslog/events/log"
	"github.com/opslog/opslog/events/proof"
	"github.com/opslog/opslog/events/record"
)

const (
	digestKeyLength = 32

	// DigestKeyAdvice and SigningKeyAdvice say what to do when a key is missing.
	DigestKeyAdvice = "restore it, or name it with --digest-key; " +
		"if it is lost for good, start once with --replace-keys, which changes every digest and may roll pods"
	SigningKeyAdvice = "restore it, or name it with --signing-key; " +
		"if it is lost for good, start once with --replace-keys, and give auditors the new public key"
)

// KeyFile is where the site's signing keys are, unless --signing-key names another file.
func (f Folder) KeyFile() string { return filepath.Join(f.Dir, "signing.key") }

func (f Folder) digestKeyPath() string { return filepath.Join(f.Dir, digestKeyFile) }

// ReadSigningKeys returns the keys that sign the log.
func (f Folder) ReadSigningKeys() (*proof.Keys, error) {
	path := cmp.Or(f.SigningKey, f.KeyFile())
	keys, err := proof.ReadKeys(path)
	if err == nil && !keys.CanSign() {
		err = fmt.Errorf("%s holds no private key; make one with `opslog keys rotate`", path)
	}
	return keys, err
}

// ReadDigestKey returns the key of the digests that stand for secrets.
func (f Folder) ReadDigestKey() ([]byte, error) {
	path := cmp.Or(f.DigestKey, f.digestKeyPath())
	key, err := os.ReadFile(path)
	if err == nil && len(key) != digestKeyLength {
		err = fmt.Errorf("%s is damaged: it must hold exactly %d bytes; restore it from a backup", path, digestKeyLength)
	}
	return key, err
}

// DigestKeyID names a digest key without giving it away.
func DigestKeyID(key []byte) string {
	sum := sha256.Sum256(append([]byte("opslog digest key\n"), key...))
	return hex.EncodeToString(sum[:8])
}

// MakeKeys makes the folder's own keys on first use. One that the log has used is lost, and made only with replace.
func (f Folder) MakeKeys(ctx context.Context, replace bool, logger *slog.Logger) error {
	digestPath, signingPath := f.digestKeyPath(), f.KeyFile()
	needDigest, needSigning := f.DigestKey == "" && !exists(digestPath), f.SigningKey == "" && !exists(signingPath)
	if !needDigest && !needSigning {
		return nil
	}
	written, signed, err := f.logInUse(ctx)
	used := written || exists(f.ViewsDir())
	lostDigest, lostSigning := needDigest && used, needSigning && signed
	switch {
	case err != nil:
		return err
	case lostDigest && !replace:
		return fmt.Errorf("%s is missing, and the log was written with such a key: %s", digestPath, DigestKeyAdvice)
	case lostSigning && !replace:
		return fmt.Errorf("%s is missing, and the log was signed with such a key: %s", signingPath, SigningKeyAdvice)
	case lostDigest, lostSigning:
		logger.Warn("making keys in place of lost ones", "digest", lostDigest, "signing", lostSigning)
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

// exists takes a file that cannot be looked at to exist.
func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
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

// sealingKeys returns the site's keys. If those are lost too, what can be saved of a log is sealed with a key that nobody keeps.
func (f Folder) sealingKeys() (*proof.Keys, error) {
	keys, err := f.ReadSigningKeys()
	if !errors.Is(err, fs.ErrNotExist) || f.SigningKey != "" {
		return keys, err
	}
	text, err := proof.Rotated(nil)
	if err != nil {
		return nil, err
	}
	return proof.ParseKeys(text)
}
