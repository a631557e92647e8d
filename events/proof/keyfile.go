package proof

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/opslog/opslog/events/disk"
)

// maxFileBytes bounds a file of keys, or a checkpoint.
const maxFileBytes = 64 << 10

// ReadText returns a file of keys or a checkpoint as it was before an editor or a mail saved it.
func ReadText(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	raw, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxFileBytes+1))
	if err == nil && len(raw) > maxFileBytes {
		err = fmt.Errorf("%s is larger than %d KiB, so it holds neither keys nor a checkpoint", path, maxFileBytes>>10)
	}
	return Tidy(string(raw)), err
}

// Tidy undoes what pasting does to a checkpoint: other line ends, indentation, a lost last newline.
func Tidy(pasted string) string {
	var text strings.Builder
	for line := range strings.Lines(strings.TrimSpace(pasted)) {
		text.WriteString(strings.TrimSpace(line) + "\n")
	}
	return text.String()
}

// ReadKeys reads a file of keys.
func ReadKeys(path string) (*Keys, error) {
	text, err := ReadText(path)
	if err != nil {
		return nil, err
	}
	keys, err := ParseKeys(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return keys, nil
}

// RotateFile gives a file of keys a new private key in place of those it had. It creates a file that is absent.
func RotateFile(path string) (*Keys, error) {
	old, err := ReadKeys(path)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	text, err := Rotated(old)
	if err != nil {
		return nil, err
	}
	// A running engine may read the file at any moment.
	if err := disk.WriteFile(path, []byte(text)); err != nil {
		return nil, err
	}
	return ParseKeys(text)
}
