package layout

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
)

// CheckFields refuses an object, of the type T, whose spec sets a field that we do not know.
// Such a field may rename pods or claims, or change what a request means.
func CheckFields[T any](o *record.Object) error {
	unknown, err := UnknownFields[T](o)
	if err != nil {
		return fmt.Errorf("%s cannot be read: %w", o.Ref, err)
	}
	if len(unknown) > 0 {
		return fmt.Errorf("%s sets %.300s, which this release of opslog does not know and would ignore", o.Ref, strings.Join(unknown, ", "))
	}
	return nil
}

// UnknownFields returns the paths of those that the spec of an object, of the type T, sets.
func UnknownFields[T any](o *record.Object) ([]string, error) {
	var manifest struct {
		Spec map[string]any `json:"spec"`
	}
	if err := kjson.Unmarshal(o.Manifest, &manifest); err != nil {
		return nil, err
	}
	return apis.UnknownInSpec[T](manifest.Spec)
}

// AsksForRestore reports whether a Cluster has the field by which KubeBlocks 1.2 fills its volumes.
func AsksForRestore(cluster *record.Object) bool {
	// Every decision asks, so the manifest is decoded again only if it may hold the field.
	if !bytes.Contains(cluster.Manifest, []byte(`"restore":`)) {
		return false
	}
	unknown, _ := UnknownFields[appsv1.Cluster](cluster)
	return slices.ContainsFunc(unknown, func(path string) bool { return strings.HasSuffix(path, ".restore") })
}
