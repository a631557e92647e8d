package dump

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
)

// MaxBytes is the most that is read. For an archive or a folder it counts all that they unpack to.
const MaxBytes = 128 << 20

// ErrTooLarge is returned past MaxBytes.
var ErrTooLarge = errors.New("it is larger than the limit of 128 MiB, which counts all that it unpacks to, logs too; " + MakeOne)

const (
	// maxDepth allows for a tar.gz in a zip in a tar.gz, and stops an archive that holds itself.
	maxDepth = 6
	// entryBytes is the least that an entry counts for, so that the limit bounds their number too.
	entryBytes = 512
)

// A File is no archive. Its Name is its path in the archive or folder, and is empty if it came alone.
type File struct {
	Name    string
	Content []byte
}

// Unpack returns the files of a zip, tar or gzip, and of those within it. Any other content is its own one file.
func Unpack(content []byte) ([]File, error) { return unpack(content, MaxBytes) }

func unpack(content []byte, limit int64) ([]File, error) {
	u := unpacker{left: limit}
	if int64(len(content)) > limit {
		return nil, ErrTooLarge
	}
	if !isZip(content) && !isGzip(content) {
		u.left -= int64(len(content))
	}
	err := u.add("", content, 0)
	return u.files, err
}

// UnpackFolder is Unpack for all the files beneath a folder. It enters no hidden folder, and follows no link to a folder.
func UnpackFolder(folder fs.FS) ([]File, error) {
	u := unpacker{left: MaxBytes}
	var names []string
	err := fs.WalkDir(folder, ".", func(name string, entry fs.DirEntry, err error) error {
		if name != "." && entry.IsDir() && hidden(name) {
			return fs.SkipDir
		}
		if err != nil {
			return within(name, err)
		}
		var size int64
		// A link may lead nowhere, and a pipe would never end.
		if info, err := fs.Stat(folder, name); err == nil && info.Mode().IsRegular() && !hidden(name) {
			names, size = append(names, name), info.Size()
		}
		return u.take(max(size, entryBytes))
	})
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		content, err := readAsListed(folder, name)
		if err = cmp.Or(within(name, err), u.add(name, content, 0)); err != nil {
			return nil, err
		}
	}
	return u.files, nil
}

// readAsListed reads no more of a file than its size, by which it was counted.
func readAsListed(folder fs.FS, name string) ([]byte, error) {
	file, err := folder.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(file, min(info.Size(), MaxBytes)))
}

type unpacker struct {
	files []File
	// left is what remains of the limit.
	left int64
}

func (u *unpacker) take(size int64) error {
	if size < 0 || size > u.left {
		return ErrTooLarge
	}
	u.left -= size
	return nil
}

// add takes content that has been counted.
func (u *unpacker) add(name string, content []byte, depth int) error {
	// Every member of an archive repeats the archive's name, however long that is.
	if err := u.take(int64(max(len(name)-entryBytes, 0))); err != nil {
		return err
	}
	switch {
	case hidden(name):
	case depth > maxDepth:
		return within(name, fmt.Errorf("it lies within more than %d archives", maxDepth))
	case isGzip(content):
		return u.gzip(name, content, depth+1)
	case isZip(content):
		return u.zip(name, content, depth+1)
	case isTar(content):
		return u.tar(name, content, depth+1)
	default:
		u.files = append(u.files, File{name, content})
	}
	return nil
}

func isGzip(content []byte) bool { return bytes.HasPrefix(content, []byte("\x1f\x8b")) }

func isZip(content []byte) bool {
	return bytes.HasPrefix(content, []byte("PK\x03\x04")) || bytes.HasPrefix(content, []byte("PK\x05\x06"))
}

func isTar(content []byte) bool {
	const magicAt = 257
	magic := content[min(magicAt, len(content)):]
	return bytes.HasPrefix(magic, []byte("ustar\x00")) || bytes.HasPrefix(magic, []byte("ustar  \x00"))
}

// hidden reports whether a file is one that a desktop or a tool has left, such as .DS_Store.
func hidden(name string) bool { return name != "" && strings.HasPrefix(path.Base(name), ".") }

func (u *unpacker) gzip(name string, packed []byte, depth int) error {
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return damaged(name, "gzip", err)
	}
	content, err := io.ReadAll(io.LimitReader(reader, u.left+1))
	if err = cmp.Or(u.take(int64(len(content))), damaged(name, "gzip", err)); err != nil {
		return err
	}
	return u.add(strings.TrimSuffix(name, ".gz"), content, depth)
}

func (u *unpacker) zip(name string, packed []byte, depth int) error {
	archive, err := zip.NewReader(bytes.NewReader(packed), int64(len(packed)))
	if err != nil {
		return damaged(name, "zip", err)
	}
	// The reader refuses a member that outgrows its stated size, so a bomb is refused before any of it is unpacked.
	for _, member := range archive.File {
		if err := u.take(int64(max(member.UncompressedSize64, member.CompressedSize64, entryBytes))); err != nil {
			return err
		}
	}
	for _, member := range archive.File {
		if !member.Mode().IsRegular() {
			continue
		}
		inner := path.Join(name, strings.ReplaceAll(member.Name, `\`, "/"))
		if encrypted := member.Flags&1 != 0; encrypted {
			return within(inner, errors.New("it is encrypted; unpack the zip, and name the folder"))
		}
		content, err := readMember(member)
		if err != nil {
			return damaged(inner, "zip", err)
		}
		if err := u.add(inner, content, depth); err != nil {
			return err
		}
	}
	return nil
}

func readMember(member *zip.File) ([]byte, error) {
	reader, err := member.Open()
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	return io.ReadAll(reader)
}

func (u *unpacker) tar(name string, packed []byte, depth int) error {
	// Without its closing block, a tar that is cut between two members would pass for whole.
	if !bytes.HasSuffix(packed, make([]byte, entryBytes)) {
		return damaged(name, "tar", io.ErrUnexpectedEOF)
	}
	// The members were counted with the tar. Only sparse ones can add up to more.
	archive, counted := tar.NewReader(bytes.NewReader(packed)), int64(len(packed))
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return damaged(name, "tar", err)
		}
		if !header.FileInfo().Mode().IsRegular() {
			continue
		}
		if err := u.take(max(header.Size-counted, 0)); err != nil {
			return err
		}
		counted = max(counted-header.Size, 0)
		content, err := io.ReadAll(archive)
		if err != nil {
			return damaged(name, "tar", err)
		}
		if err := u.add(path.Join(name, header.Name), content, depth); err != nil {
			return err
		}
	}
}

func damaged(name, format string, err error) error {
	if err == nil {
		return nil
	}
	return within(name, fmt.Errorf("the %s is cut short or damaged (%w)", format, err))
}

// within puts the name of a file before its error.
func within(name string, err error) error {
	if err == nil || name == "" {
		return err
	}
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err
	}
	return fmt.Errorf("%.200s: %w", name, err)
}
