package log

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/opslog/opslog/events/archive/segment"
	"github.com/opslog/opslog/events/log/embedded"
)

// files reads an embedded log with no server, which would write to the folder.
type files struct {
	stream      string
	first, last uint64
	// blocks are the stream's own. spares are copies from before the server cut them.
	blocks, spares []blockFile
	// fault is damage that a server would meet, even if it has cost no record.
	fault error

	mu       sync.Mutex
	loaded   *block
	loadedAt string
}

type blockFile struct {
	path        string
	index       int
	first, last uint64
}

func (b blockFile) read(stream string) (*block, error) {
	content, err := os.ReadFile(b.path)
	if err != nil {
		return nil, err
	}
	return parseBlock(stream, b.index, content), nil
}

// listBlocks returns the blocks in a stream's folder, in order.
func listBlocks(streamDir string) (blocks []blockFile, err error) {
	dir := filepath.Join(streamDir, "msgs")
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		b := blockFile{path: filepath.Join(dir, entry.Name())}
		if _, err := fmt.Sscanf(entry.Name(), "%d.blk", &b.index); err == nil && filepath.Ext(b.path) == ".blk" {
			blocks = append(blocks, b)
		}
	}
	slices.SortFunc(blocks, func(a, b blockFile) int { return a.index - b.index })
	return blocks, err
}

// readFiles opens the log in a folder to be read, and never writes there.
func (l *Log) readFiles(dir string) (err error) {
	f := &folder{dir: dir, site: l.site, acknowledged: Acknowledged(dir)}
	if err := f.checkSite(); err != nil {
		return err
	}
	l.bus, l.files = &bus{where: dir, folder: f}, &files{stream: streamPrefix + l.site}
	if err := l.files.scan(f); err != nil {
		return err
	}
	segments, err := segment.List(l.archive)
	switch {
	case err != nil:
		return err
	case len(l.files.blocks) == 0 && len(segments) == 0 && f.acknowledged == 0:
		return ErrNoLog
	case len(l.files.blocks) == 0 && len(segments) > 0:
		l.files.last = segments[len(segments)-1].Last
		l.files.first = l.files.last + 1
	}
	switch config, err := readConfig(f.streamDir()); {
	case errors.Is(err, ErrBroken):
		l.files.fault = err
	case err != nil:
		return err
	default:
		return checkConfig(config, l.site)
	}
	return nil
}

func readConfig(streamDir string) (config jetstream.StreamConfig, err error) {
	path := filepath.Join(streamDir, embedded.MetaFile)
	description, err := os.ReadFile(path)
	sum, noSum := os.ReadFile(filepath.Join(streamDir, embedded.MetaSumFile))
	if err := errors.Join(err, noSum); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return config, err
	}
	checksum := newChecksum(filepath.Base(streamDir))
	_, _ = checksum.Write(description) // It never fails.
	if hex.EncodeToString(checksum.Sum(nil)) != string(sum) || json.Unmarshal(description, &config) != nil {
		return config, fmt.Errorf("%w: %s is missing or damaged, so no server can load the records", ErrBroken, path)
	}
	return config, nil
}

// scan reads every block once, to learn what each holds.
func (f *files) scan(folder *folder) (err error) {
	if f.blocks, err = listBlocks(folder.streamDir()); err != nil {
		return err
	}
	var trimmed uint64
	for i := range f.blocks {
		file := &f.blocks[i]
		b, err := file.read(f.stream)
		if err != nil {
			return err
		}
		file.first, file.last = b.first, b.last
		f.last, trimmed = max(f.last, b.last), max(trimmed, b.trimmed)
		// A crash can leave half a message, which nobody was told had been stored.
		harmless := b.torn && i == len(f.blocks)-1 && f.last >= folder.acknowledged
		if b.damaged && !harmless && f.fault == nil {
			f.fault = fmt.Errorf("%w: %s is damaged, so after a crash no server could load all its records", ErrBroken, file.path)
		}
		// Damage may hide where the stream begins.
		empty := b.first == 0 && !b.damaged
		if f.first == 0 && !empty {
			if f.first = 1; !b.damaged || b.soundUntil > 0 {
				f.first = b.first
			}
		}
	}
	f.first, f.last = max(f.first, trimmed+1), max(f.last, trimmed)
	return f.scanSpares(folder.dir)
}

// scanSpares finds each copy's number, which keys its checksums, by trying.
func (f *files) scanSpares(dir string) error {
	names, err := fs.Glob(os.DirFS(dir), sparePrefix+"*.blk")
	newest := 1
	if len(f.blocks) > 0 {
		newest = f.blocks[len(f.blocks)-1].index + 1
	}
	for _, name := range names {
		for index := newest; index > 0; index-- {
			spare := blockFile{path: filepath.Join(dir, name), index: index}
			b, err := spare.read(f.stream)
			if err != nil {
				return err
			}
			if spare.first, spare.last = b.first, b.last; b.last > 0 {
				f.spares = append(f.spares, spare)
				break
			}
		}
	}
	return err
}

// get returns a message from one of the blocks.
func (f *files) get(blocks []blockFile, seq uint64) ([]byte, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, file := range blocks {
		if seq < file.first || seq > file.last {
			continue
		}
		if f.loadedAt != file.path {
			b, err := file.read(f.stream)
			if err != nil {
				return nil, err
			}
			f.loaded, f.loadedAt = b, file.path
		}
		if data, found := f.loaded.messages[seq]; found {
			return slices.Clone(data), nil
		}
	}
	return nil, missing(seq)
}

// Fault returns damage to the files of a ReadOnly log that reading its records may not meet.
func (l *Log) Fault() error {
	if l.files == nil {
		return nil
	}
	return l.files.fault
}
