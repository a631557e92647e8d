// Package imagename names images as a container runtime does. It is not a supported API.
package imagename

import (
	"path"
	"strings"
)

// Normalize returns the name under which containerd reports an image: busybox is docker.io/library/busybox:latest.
func Normalize(image string) string {
	if !strings.ContainsAny(path.Base(image), ":@") {
		image += ":latest"
	}
	first, _, hasPath := strings.Cut(image, "/")
	switch {
	case !hasPath:
		return "docker.io/library/" + image
	case first == "localhost" || strings.ContainsAny(first, ".:"):
		return image
	}
	return "docker.io/" + image
}
