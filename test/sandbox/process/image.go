package process

import (
	"maps"
	"path/filepath"
	"slices"
)

// An Image is what stands in for one.
type Image struct {
	// Packaged holds the folders of packaged programs. They keep their paths, and come first on the PATH.
	Packaged []string
	// Path is the rest of the PATH.
	Path []string
	// Files gives the host's file or folder for each path in the image.
	Files map[string]string
	// Bare leaves out the host's programs, and keeps its libraries.
	Bare bool
	// Writable lets a container write in its root folder, unless it has readOnlyRootFilesystem.
	Writable bool
}

// mounts returns bubblewrap's options for what lies under a container's volumes.
func (i Image) mounts() (args []string) {
	shared := []string{"/lib", "/lib64", "/etc/ld.so.cache", "/sys/devices/system/cpu"}
	if !i.Bare {
		shared = append(shared, "/usr", "/bin", "/sbin", "/etc/alternatives")
	}
	for _, path := range shared {
		args = append(args, "--ro-bind-try", path, path)
	}
	for _, path := range slices.Sorted(maps.Keys(i.Files)) {
		args = append(args, "--ro-bind", i.Files[path], path)
	}
	return args
}

// packagedMounts come last, since they may lie under /tmp.
func (i Image) packagedMounts() (args []string) {
	for _, bin := range i.Packaged {
		lib, share := filepath.Join(bin, "../lib"), filepath.Join(bin, "../share")
		args = append(args, "--ro-bind", bin, bin, "--ro-bind-try", lib, lib, "--ro-bind-try", share, share)
	}
	return args
}
