// Package disk writes files that last and that, as a rule, only their owner can read.
//
// It is not a supported API.
package disk

import (
	"bufio"
	"cmp"
	"io"
	"os"
	"path/filepath"
)

// WriteFile is Write for content that is at hand.
func WriteFile(path string, content []byte) error {
	return Write(path, func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	}, nil)
}

// Copy is Write for content that can be read, and for a file with a mode of its own.
func Copy(path string, content io.Reader, mode os.FileMode) error {
	return Write(path, func(w io.Writer) error {
		_, err := io.Copy(w, content)
		return err
	}, func(draft string) error { return os.Chmod(draft, mode) })
}

// Write gives path all that write writes, or leaves it alone. A check, which
// may be nil, gets the name of the complete draft and can still refuse it.
func Write(path string, write func(io.Writer) error, check func(draft string) error) error {
	file, err := newDraft(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }()
	buffered := bufio.NewWriter(file)
	if err := cmp.Or(write(buffered), buffered.Flush()); err != nil {
		return err
	}
	if check != nil {
		if err := check(file.Name()); err != nil {
			return err
		}
	}
	if err := file.CloseAtomicallyReplace(); err != nil {
		return err
	}
	return SyncFolder(filepath.Dir(path))
}
