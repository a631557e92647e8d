package engine

import (
	"errors"
	"log/slog"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic/fake"
	clienttesting "k8s.io/client-go/testing"
)

func TestOnlyALastingErrorOfAnOptionalCRDIsTolerated(t *testing.T) {
	forbidden := apierrors.NewForbidden(crdResource.GroupResource(), "x", errors.New("no"))
	invalid := apierrors.NewInvalid(schema.GroupKind{}, "x", nil)
	for file, optional := range map[string]bool{
		opsRolloutCRD: true,
		"operations.kubeblocks.io_opsdefinitions.yaml": true,
		"dataprotection.kubeblocks.io_actionsets.yaml": true,
		"apps.kubeblocks.io_clusters.yaml":             false,
		"apps.kubeblocks.io_shardingdefinitions.yaml":  false,
	} {
		for answer, lasting := range map[error]bool{
			forbidden: true, invalid: true, apierrors.NewTimeoutError("busy", 1): false, errors.New("connection refused"): false,
		} {
			client := fake.NewSimpleDynamicClient(runtime.NewScheme())
			client.PrependReactor("patch", "*", func(clienttesting.Action) (bool, runtime.Object, error) { return true, nil, answer })
			err := installCRDs(t.Context(), client, file, slog.New(slog.DiscardHandler))
			if tolerated := err == nil; tolerated != (optional && lasting) || len(client.Actions()) != 2 {
				t.Errorf("%s, answered %q in %d requests: got %v", file, answer, len(client.Actions()), err)
			}
		}
	}
}
