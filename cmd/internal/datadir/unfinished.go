package datadir

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/opslog/opslog/events/disk"
	"github.com/opslog/opslog/events/record"
)

const unfinishedFile = "unfinished.json"

// unfinished marks a folder in which a restore or a recovery has begun. Half
// of either leaves a log that looks sound, so nothing else may use it.
type unfinished struct {
	Command string `json:"command"`
	// Hash ends the backup that is being restored.
	Hash string `json:"hash,omitempty"`
	// Aside names the folder of the damaged log, and Epoch will open the new one.
	Aside string        `json:"aside,omitempty"`
	Epoch *record.Epoch `json:"epoch,omitempty"`
}

func (f Folder) begin(work unfinished) error {
	text, err := json.Marshal(work)
	if err != nil {
		return err
	}
	return disk.WriteFile(filepath.Join(f.Dir, unfinishedFile), text)
}

func (f Folder) finish() error { return os.Remove(filepath.Join(f.Dir, unfinishedFile)) }

// unfinished returns nil if nothing is.
func (f Folder) unfinished() (work *unfinished, err error) {
	text, err := os.ReadFile(filepath.Join(f.Dir, unfinishedFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err == nil {
		err = json.Unmarshal(text, &work)
	}
	return work, err
}

func (f Folder) finished() error {
	work, err := f.unfinished()
	if work != nil {
		return fmt.Errorf("\"opslog %s\" was cut short in %s; run it again as before", work.Command, f.Dir)
	}
	return err
}
