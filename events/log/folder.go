package log

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opslog/opslog/events/disk"
	"github.com/opslog/opslog/events/log/embedded"
)

const (
	// markFile holds the sequence of the last acknowledged record.
	markFile = "acknowledged"
	// sparePrefix and the last record before the damage name the copy of a damaged block.
	sparePrefix = "damaged-after-"
)

// folder guards against two ways in which the embedded server loses records
// without a word. It skips a stream whose description is damaged, which looks
// like no log at all. And after a crash it cuts a block at the first
// bad checksum, which may leave a shorter log whose chain is sound.
type folder struct {
	dir, site string
	// mark is nil if the folder is only read.
	mark *os.File
	// acknowledged is what the mark said when the folder was opened.
	acknowledged uint64
	heldRecords  bool
}

func openFolder(dir, site string) (*folder, error) {
	f := &folder{dir: dir, site: site, acknowledged: Acknowledged(dir)}
	if err := f.checkSite(); err != nil {
		return nil, err
	}
	blocks, err := listBlocks(f.streamDir())
	if err != nil {
		return nil, err
	}
	f.heldRecords = f.acknowledged > 0 || slices.ContainsFunc(blocks, func(b blockFile) bool {
		info, err := os.Stat(b.path)
		return err != nil || info.Size() > 0
	})
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	f.mark, err = os.OpenFile(filepath.Join(dir, markFile), os.O_RDWR|os.O_CREATE, 0o600)
	return f, err
}

func (f *folder) streamDir() string {
	return embedded.StreamDir(f.dir, streamPrefix+f.site)
}

func (f *folder) checkSite() error {
	entries, err := os.ReadDir(filepath.Dir(f.streamDir()))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, entry := range entries {
		if owner, ok := strings.CutPrefix(entry.Name(), streamPrefix); ok && owner != f.site {
			return fmt.Errorf("%w: %s holds site %q, not %q", ErrOtherSite, f.dir, owner, f.site)
		}
	}
	return nil
}

// Acknowledged returns a sequence that the embedded log in dir is known to have reached, even if it does not open.
func Acknowledged(dir string) uint64 {
	mark, _ := os.ReadFile(filepath.Join(dir, markFile)) // Without it, nothing is known.
	// The number stands twice, so that a damaged mark is ignored rather than believed.
	var seq, again uint64
	if _, err := fmt.Sscan(string(mark), &seq, &again); err != nil || seq != again {
		return 0
	}
	return seq
}

// acknowledge moves the mark. It needs no sync: a mark that lags is still true.
func (f *folder) acknowledge(seq uint64) error {
	_, err := f.mark.WriteAt(fmt.Appendf(nil, "%20d %20d\n", seq, seq), 0)
	return err
}

// saveDamaged copies each block from which a starting server could cut sound records.
// That is no compressed one: the server leaves those alone, and loads nothing.
func (f *folder) saveDamaged() error {
	blocks, err := listBlocks(f.streamDir())
	if err != nil {
		return err
	}
	for _, file := range blocks {
		content, err := readUnlessCompressed(file.path)
		if err != nil {
			return err
		}
		b := parseBlock(streamPrefix+f.site, file.index, content)
		harmless := b.torn && b.last >= f.acknowledged
		if !b.damaged || harmless {
			continue
		}
		if err := f.saveSpare(max(b.soundUntil+1, b.first)-1, content); err != nil {
			return fmt.Errorf("save a damaged block: %w", err)
		}
	}
	return nil
}

// saveSpare replaces an earlier copy only with one that the block has grown into.
func (f *folder) saveSpare(after uint64, content []byte) error {
	for suffix := ""; ; suffix += "+" {
		path := filepath.Join(f.dir, fmt.Sprintf("%s%d%s.blk", sparePrefix, after, suffix))
		earlier, err := os.ReadFile(path)
		switch {
		case err != nil && !errors.Is(err, fs.ErrNotExist):
			return err
		case bytes.HasPrefix(earlier, content):
			return nil
		case bytes.HasPrefix(content, earlier):
			return disk.WriteFile(path, content)
		}
	}
}

func readUnlessCompressed(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	start, err := io.ReadAll(io.LimitReader(file, int64(maxCompressionInfo+len(s2Magic))))
	if chunks, sound := compressedFrom(start); err != nil || chunks > 0 && sound {
		return nil, err
	}
	rest, err := io.ReadAll(file)
	return append(start, rest...), err
}

// holds reports whether a server that can read its files would find a record in them.
func (f *folder) holds(seq uint64) (bool, error) {
	blocks, err := listBlocks(f.streamDir())
	for _, file := range slices.Backward(blocks) {
		b, err := file.read(streamPrefix + f.site)
		if err != nil {
			return false, err
		}
		if b.first > 0 && b.first <= seq {
			loadable := !b.damaged || b.torn
			return loadable && b.messages[seq] != nil, nil
		}
	}
	return false, err
}
