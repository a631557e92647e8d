package apis

import (
	"fmt"
	"strings"
)

// The annotations by which the engine has a new member filled from another's dump.
const (
	// AnnotationData, on the new member's claims and pod, is DataNeeded and then DataLoaded.
	AnnotationData = "opslog.io/data"
	// AnnotationLoadFrom, on its pod, is a DataSource.
	AnnotationLoadFrom = "opslog.io/load-from"
	// AnnotationDumpTo, on the source's pod, has an entry POD/PUBLIC-KEY for each pod that may fetch a dump.
	AnnotationDumpTo = "opslog.io/dump-to"
)

// The values of AnnotationData.
const (
	DataNeeded = "needed"
	DataLoaded = "loaded"
)

// DataSource is the sidecar that serves a dump, with its public key.
type DataSource struct{ Pod, Address, Key string }

func (s DataSource) String() string { return s.Pod + " " + s.Address + " " + s.Key }

// ParseDataSource reads what String wrote.
func ParseDataSource(text string) (DataSource, error) {
	words := strings.Fields(text)
	if len(words) != 3 {
		return DataSource{}, fmt.Errorf("the annotation %s names no source", AnnotationLoadFrom)
	}
	return DataSource{Pod: words[0], Address: words[1], Key: words[2]}, nil
}
