package kube

import (
	"encoding/json"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/opslog/opslog/events/record"
)

// withRevisionChecked returns a pod's patch with the answer in place of a record.RevisionCheck, if it has one.
func (a *Actor) withRevisionChecked(step record.Step, body []byte) ([]byte, error) {
	var patch map[string]any
	var check record.RevisionCheck
	if json.Unmarshal(body, &patch) != nil {
		return body, nil
	}
	// A patch that copies a Cluster's annotations has others too. Its author must not be able to test guesses of a secret.
	annotations, _, _ := unstructured.NestedStringMap(patch, "metadata", "annotations")
	if len(annotations) != 1 || json.Unmarshal([]byte(annotations[record.AnnotationSameRevision]), &check) != nil {
		return body, nil
	}
	filled, err := a.filled(step, map[string]string{"inputs": check.Inputs})
	if err != nil {
		return nil, err
	}
	answer := "none"
	if record.ShortHash([]byte(filled["inputs"])) == check.Label {
		answer = check.Current
	}
	if err := unstructured.SetNestedField(patch, answer, "metadata", "annotations", record.AnnotationSameRevision); err != nil {
		return nil, err
	}
	return json.Marshal(patch)
}
