package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"github.com/opslog/opslog/events/disk"
)

// A fence keeps out an engine that has been replaced. It holds for the life of the pod.
type fence struct {
	path   string
	mu     sync.Mutex
	newest int64
}

func openFence(folder string) (*fence, error) {
	f := &fence{path: filepath.Join(folder, "epoch")}
	text, err := os.ReadFile(f.path)
	if err == nil {
		f.newest, err = strconv.ParseInt(string(text), 10, 64)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("read %s: %w", f.path, err)
	}
	return f, nil
}

func (f *fence) admit(epoch int64) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if epoch < f.newest {
		return fmt.Errorf("the caller's epoch began at %s, and an engine whose epoch began at %s has called since",
			moment(epoch), moment(f.newest))
	}
	if epoch > f.newest {
		if err := disk.WriteFile(f.path, strconv.AppendInt(nil, epoch, 10)); err != nil {
			return fmt.Errorf("note the caller's epoch: %w", err)
		}
		f.newest = epoch
	}
	return nil
}

func moment(micros int64) string { return time.UnixMicro(micros).UTC().Format(time.RFC3339Nano) }
