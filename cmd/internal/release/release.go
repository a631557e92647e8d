// Package release says which opslog this is.
package release

import "runtime/debug"

// stamped is set by the linker for make image and make dist.
var stamped string

// Version returns the release's name, or that of the module it was installed from.
func Version() string {
	if stamped != "" {
		return stamped
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "dev"
}
