package sitelog

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/nats-io/nats-server/v2/server"
)

// markFile holds the sequence of the last acknowledged record.
const markFile = "acknowledged"

// folder guards against two ways in which the embedded server loses records
// without a word. It skips a stream whose description is damaged, which looks
// like no log at all. And after a crash it cuts its newest block at the first
// bad checksum, which leaves a shorter log whose chain is sound.
type folder struct {
	dir  string
	mark *os.File
	// acknowledged is what the mark said when the folder was opened.
	acknowledged uint64
	// block is the newest block as it was before the server started.
	block []byte
}

func openFolder(dir, site string) (*folder, error) {
	streams := filepath.Join(dir, server.JetStreamStoreDir, server.DEFAULT_GLOBAL_ACCOUNT, "streams")
	entries, err := os.ReadDir(streams)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	for _, entry := range entries {
		if owner, ok := strings.CutPrefix(entry.Name(), streamPrefix); ok && owner != site {
			return nil, fmt.Errorf("%w: %s holds site %q, not %q", ErrOtherSite, dir, owner, site)
		}
	}
	f := &folder{dir: dir}
	if f.block, err = newestBlock(filepath.Join(streams, streamPrefix+site, "msgs")); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	if f.mark, err = os.OpenFile(filepath.Join(dir, markFile), os.O_RDWR|os.O_CREATE, 0o600); err != nil {
		return nil, err
	}
	f.acknowledged = Acknowledged(dir)
	return f, nil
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

func newestBlock(dir string) ([]byte, error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	newest := 0
	for _, entry := range entries {
		if index, err := strconv.Atoi(strings.TrimSuffix(entry.Name(), ".blk")); err == nil {
			newest = max(newest, index)
		}
	}
	if newest == 0 {
		return nil, nil
	}
	return os.ReadFile(filepath.Join(dir, strconv.Itoa(newest)+".blk"))
}

func (f *folder) heldRecords() bool { return f.acknowledged > 0 || len(f.block) > 0 }

// recovered takes the head that the server found. If that is short of the mark,
// it saves the uncut block, which still holds the records behind the damage.
func (f *folder) recovered(head uint64) error {
	block := f.block
	f.block = nil
	if head >= f.acknowledged || len(block) == 0 {
		return nil
	}
	saved := filepath.Join(f.dir, fmt.Sprintf("damaged-after-%d.blk", head))
	if _, err := os.Stat(saved); err == nil {
		return nil
	}
	return os.WriteFile(saved, block, 0o600)
}

// acknowledge moves the mark. It needs no sync: a mark that lags is still true.
func (f *folder) acknowledge(seq uint64) error {
	_, err := f.mark.WriteAt(fmt.Appendf(nil, "%20d %20d\n", seq, seq), 0)
	return err
}
