package opsrollout

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	opslogv1 "github.com/opslog/opslog/apis/opslog/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/control"
	"github.com/opslog/opslog/store/view"
)

const maxSoak = 720 * time.Hour

// Check returns why an OpsRollout can never work, as far as its spec shows.
func Check(rollout *opslogv1.OpsRollout) error {
	spec := &rollout.Spec
	listed := len(spec.Requests) > 0
	switch {
	case (spec.Selector == nil) != listed || (spec.Template == nil) != listed:
		return errors.New("it needs selector and template, or else requests")
	case len(spec.Requests) > opslogv1.MaxTargets:
		return fmt.Errorf("it has more than %d requests", opslogv1.MaxTargets)
	case spec.Canaries() > opslogv1.MaxBatch || spec.Batch > opslogv1.MaxBatch:
		return fmt.Errorf("a batch may have %d Clusters at most", opslogv1.MaxBatch)
	case spec.Canary != nil && *spec.Canary < 0, spec.Batch < 0, spec.MaxFailures < 0:
		return errors.New("canary, batch and maxFailures cannot be negative")
	case soakOf(spec) < 0 || soakOf(spec) > maxSoak:
		return errors.New("soak must be from 0s to 720h")
	case listed && len(spec.Only) > 0:
		return errors.New("only goes with a selector, and not with requests")
	case listed:
		return checkRequests(rollout)
	}
	scope := rollout.Scope()
	for _, cluster := range view.Only(rollout) {
		if !view.InScope(scope, cluster.Namespace) {
			return fmt.Errorf("only lists %.100s, in a namespace where the selector does not look", cluster)
		}
	}
	if _, err := metav1.LabelSelectorAsSelector(spec.Selector); err != nil {
		return fmt.Errorf("its selector cannot be read: %w", err)
	}
	if err := checkOp(&spec.Template.Spec, spec.Template.Annotations, ""); err != nil {
		return fmt.Errorf("template: %w", err)
	}
	return nil
}

// inOpSpec matches the path of a field of an OpsRollout's ops, which answer for their own.
var inOpSpec = regexp.MustCompile(`^spec\.(template|requests\[\d+\])\.spec\.`)

// CheckFields refuses a manifest with an unknown field. A selector whose field is misspelt would otherwise pick every Cluster.
func CheckFields(manifest map[string]any) error {
	unknown, err := apis.UnknownFields[opslogv1.OpsRollout](map[string]any{"spec": manifest["spec"]})
	if unknown = slices.DeleteFunc(unknown, inOpSpec.MatchString); len(unknown) > 0 {
		return fmt.Errorf("an OpsRollout has no field %.300s", strings.Join(unknown, ", "))
	}
	return err
}

// check is Check and CheckFields for the planner's own.
func (p *planner) check() error {
	var manifest map[string]any
	if err := kjson.Unmarshal(p.object.Manifest, &manifest); err != nil {
		return err
	}
	return cmp.Or(CheckFields(manifest), Check(p.rollout))
}

func soakOf(spec *opslogv1.OpsRolloutSpec) time.Duration {
	if spec.Soak == nil {
		return 0
	}
	return spec.Soak.Duration
}

func checkRequests(rollout *opslogv1.OpsRollout) error {
	seen := map[record.Key]bool{}
	for _, request := range rollout.Spec.Requests {
		cluster := view.Requested(rollout, request)
		if seen[cluster] {
			return fmt.Errorf("it has two requests for %s", cluster)
		}
		seen[cluster] = true
		if err := checkOp(&request.Spec, request.Annotations, cluster.Name); err != nil {
			return fmt.Errorf("the request for %s: %w", cluster, err)
		}
	}
	return nil
}

func checkOp(spec *opsv1.OpsRequestSpec, annotations map[string]string, cluster string) error {
	switch {
	case spec.ClusterName != "" && spec.ClusterName != cluster:
		return errors.New("leave spec.clusterName out")
	case spec.Type == opsv1.TypeRestore:
		return errors.New("a Restore makes a new Cluster, and an OpsRollout changes those that exist")
	case spec.Cancel:
		return errors.New("its op is cancelled from the start")
	}
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		if speaksForSomeone(key) {
			return fmt.Errorf("the annotation %.100s cannot be given ahead of an op", key)
		}
	}
	return control.Check(record.KindOpsRequest, annotations)
}

// speaksForSomeone reports whether an annotation is an approval, an abort, a stamp or a seal. The engine would be its writer.
func speaksForSomeone(key string) bool {
	stamp := strings.HasPrefix(key, "opslog.io/") && (strings.HasSuffix(key, "-by") || strings.Contains(key, "-by."))
	return stamp || key == apis.AnnotationApprove || key == apis.AnnotationAbort
}
