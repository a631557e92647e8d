package ops

import (
	"cmp"
	"path"
	"strings"
	"time"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/layout"
)

// runsVersion judges the containers that the pod has, and not those that its definition lists.
// Before holds the images of the version that an upgrade left when it started, if they are known.
func runsVersion(c *layout.Component, pod *record.Object, before map[string]string, started time.Time) bool {
	label := pod.Labels[apis.LabelServiceVersion]
	labelled := label != "" && label == c.Spec.ServiceVersion
	if c.Images == nil && label != "" && !labelled {
		return false
	}
	for _, container := range pod.Pod.Containers {
		image, versioned := c.Images[container.Name]
		// Admission may have put a digest in the place of a tag. Only the label tells the version then.
		asked, known := sameImage(container.Image, image)
		if pinned := !known && labelled; versioned && !asked && !pinned {
			return false
		}
		// The runtime may report any name that the image has on the node, so another name alone proves nothing.
		same, known := sameImage(container.RunningImage, container.Image)
		stays := before != nil && before[container.Name] == image
		if otherName := known && !same; otherName && !container.Init && !stays && !startedSince(pod, container, started) {
			return false
		}
	}
	return true
}

// startedSince reports whether a container's present run began after a time. The kubelet restarts one whose image is changed.
func startedSince(pod *record.Object, c record.Container, t time.Time) bool {
	restarted := c.LastRun != nil && c.Waiting == nil && !c.LastRun.Ended.Before(t.Truncate(time.Second))
	return restarted || pod.Created.After(t)
}

// sameImage ignores the registry, which proxies and runtimes rewrite. A tag cannot be compared with a digest, nor anything with an ID.
func sameImage(a, b string) (same, known bool) {
	switch x, y := parseImage(a), parseImage(b); {
	case x.name == "" || y.name == "":
		return false, false
	case x.digest != "" && y.digest != "":
		return x.digest == y.digest, true
	case x.tag != "" && y.tag != "":
		return x.name == y.name && x.tag == y.tag, true
	}
	return false, false
}

type imageName struct{ name, tag, digest string }

func parseImage(text string) (image imageName) {
	if text == "" || strings.HasPrefix(text, "sha256:") {
		return image
	}
	text, image.digest, _ = strings.Cut(path.Base(text), "@")
	if image.name, image.tag, _ = strings.Cut(text, ":"); image.digest == "" {
		image.tag = cmp.Or(image.tag, "latest")
	}
	return image
}
