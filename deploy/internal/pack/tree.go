package main

import (
	"archive/tar"
	"archive/zip"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"time"
)

// A tree is the content of an archive, by path. The path of a folder ends in a slash.
type tree map[string]file

type file struct {
	content []byte
	mode    int64
}

// readTree reads files and folders of root, less hidden ones. It keeps no mode, since that depends on the umask of the checkout.
func readTree(root string, names ...string) (tree, error) {
	files, source := tree{}, os.DirFS(root)
	visit := func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		hidden := name != "." && strings.HasPrefix(entry.Name(), ".")
		if hidden && entry.IsDir() {
			return fs.SkipDir
		}
		if hidden || entry.IsDir() {
			return nil
		}
		content, err := fs.ReadFile(source, name)
		files[name] = file{content, 0o644}
		return err
	}
	for _, name := range names {
		if err := fs.WalkDir(source, name, visit); err != nil {
			return nil, err
		}
	}
	return files, nil
}

// under returns the tree, moved into a folder.
func (t tree) under(folder string) tree {
	moved := tree{}
	for name, f := range t {
		moved[folder+"/"+name] = f
	}
	return moved
}

func (t tree) writeTar(w io.Writer, at time.Time) error {
	all := tree{}
	for name := range t {
		for folder := path.Dir(name); folder != "."; folder = path.Dir(folder) {
			all[folder+"/"] = file{mode: 0o755}
		}
	}
	maps.Copy(all, t)
	archive := tar.NewWriter(w)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		f := all[name]
		if err := archive.WriteHeader(&tar.Header{Name: name, Mode: f.mode, Size: int64(len(f.content)), ModTime: at}); err != nil {
			return err
		}
		if _, err := archive.Write(f.content); err != nil {
			return err
		}
	}
	return archive.Close()
}

func (t tree) writeTarGz(w io.Writer, at time.Time) error {
	compressed := gzip.NewWriter(w)
	return errors.Join(t.writeTar(compressed, at), compressed.Close())
}

func (t tree) writeZip(w io.Writer, at time.Time) error {
	archive := zip.NewWriter(w)
	for _, name := range slices.Sorted(maps.Keys(t)) {
		header := &zip.FileHeader{Name: name, Method: zip.Deflate, Modified: at}
		header.SetMode(fs.FileMode(t[name].mode))
		entry, err := archive.CreateHeader(header)
		if err != nil {
			return err
		}
		if _, err := entry.Write(t[name].content); err != nil {
			return err
		}
	}
	return archive.Close()
}
