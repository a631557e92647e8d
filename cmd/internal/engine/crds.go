package engine

import (
	"context"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"github.com/opslog/opslog/deploy"
	"github.com/opslog/opslog/events/convert"
	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/kube"
)

const establishTimeout = time.Minute

var crdResource = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}

// opsRolloutCRD is the one CRD that is ours alone, and so can be installed beside KubeBlocks.
const opsRolloutCRD = "opslog.io_opsrollouts.yaml"

// requiredCRD reports whether a file holds the CRD of a kind without which standalone mode cannot run.
func requiredCRD(file string) bool {
	return slices.ContainsFunc(kinds.All(), func(row kinds.Row) bool {
		return row.Required(record.ModeStandalone) && file == row.GVR().Group+"_"+row.Resource+".yaml"
	})
}

// installCRDs applies those of our CRDs that match a pattern and that nobody else has installed, and waits until they are served.
func installCRDs(ctx context.Context, client dynamic.Interface, pattern string, logger *slog.Logger) error {
	files, err := fs.Glob(deploy.CRDs, pattern)
	if err != nil {
		return err
	}
	for _, file := range files {
		err := installCRD(ctx, client.Resource(crdResource), file, logger)
		// After any other error, the next start may succeed.
		lasting := apierrors.IsForbidden(err) || apierrors.IsInvalid(err)
		switch {
		case err == nil:
		case lasting && !requiredCRD(file):
			logger.Warn("a CRD cannot be installed, so its kind cannot be used", "file", file, "error", err)
		default:
			return fmt.Errorf("install the CRD %s: %w", file, err)
		}
	}
	return nil
}

func installCRD(ctx context.Context, crds dynamic.ResourceInterface, file string, logger *slog.Logger) error {
	text, err := fs.ReadFile(deploy.CRDs, file)
	if err != nil {
		return err
	}
	crd := &unstructured.Unstructured{}
	if err := yaml.Unmarshal(text, crd); err != nil {
		return err
	}
	existing, err := crds.Get(ctx, crd.GetName(), metav1.GetOptions{})
	switch {
	case err == nil && convert.SpecWriter(existing.GetManagedFields()) != kube.Manager:
		logger.Info("leaving a CRD that opslog did not install", "name", crd.GetName())
		return nil
	case err != nil && !apierrors.IsNotFound(err):
		return err
	}
	if _, err := crds.Apply(ctx, crd.GetName(), crd, metav1.ApplyOptions{FieldManager: kube.Manager}); err != nil {
		return err
	}
	return wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, establishTimeout, true, func(ctx context.Context) (bool, error) {
		live, err := crds.Get(ctx, crd.GetName(), metav1.GetOptions{})
		if err != nil {
			return false, err
		}
		conditions, _, _ := unstructured.NestedSlice(live.Object, "status", "conditions")
		return slices.ContainsFunc(conditions, func(c any) bool {
			condition, _ := c.(map[string]any)
			return condition["type"] == "Established" && condition["status"] == "True"
		}), nil
	})
}
