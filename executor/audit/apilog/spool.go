package apilog

import (
	"bufio"
	"cmp"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
)

// spooled is a request that is a lack unless one of our writes lists it.
type spooled struct {
	Lack
	// Unjudged says that most such requests need no entry.
	Unjudged bool
}

// A spool is a list on disk, since it grows with the log.
type spool struct {
	file    *os.File
	buffer  *bufio.Writer
	encoder *gob.Encoder
	// err is the first failure to write.
	err error
}

func newSpool() (*spool, error) {
	file, err := os.CreateTemp("", "opslog-k8s-audit-")
	if err != nil {
		return nil, fmt.Errorf("make a temporary file: %w", err)
	}
	// Where an open file can be removed, even a process that is killed leaves nothing behind.
	_ = os.Remove(file.Name())
	buffer := bufio.NewWriter(file)
	return &spool{file: file, buffer: buffer, encoder: gob.NewEncoder(buffer)}, nil
}

func (s *spool) add(l spooled) {
	if s.err == nil {
		s.err = s.encoder.Encode(l)
	}
}

// each may be called many times, but only after the last add.
func (s *spool) each(take func(spooled) error) error {
	if err := cmp.Or(s.err, s.buffer.Flush()); err != nil {
		return fmt.Errorf("write a temporary file: %w", err)
	}
	if _, err := s.file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	for decoder := gob.NewDecoder(s.file); ; {
		var l spooled
		if err := decoder.Decode(&l); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("read a temporary file: %w", err)
		}
		if err := take(l); err != nil {
			return err
		}
	}
}

func (s *spool) close() error {
	err := s.file.Close()
	_ = os.Remove(s.file.Name()) // Only Windows still has it.
	return err
}
