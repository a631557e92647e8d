package agent

import (
	"errors"
	"os"
	"path/filepath"
)

// Install copies the running program into a folder, from which containers of other images can run it.
func Install(folder string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	program, err := os.ReadFile(self)
	if err != nil {
		return err
	}
	return replaceFile(filepath.Join(folder, "opslog-agent"), program, 0o755)
}

// replaceFile leaves the old file or the new, never a part.
func replaceFile(path string, content []byte, mode os.FileMode) error {
	next := path + ".new"
	file, err := os.OpenFile(next, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(next, path)
}
