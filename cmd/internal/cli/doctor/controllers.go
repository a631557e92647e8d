package doctor

import (
	"context"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	ctrlclient "sigs.k8s.io/controller-runtime/pkg/client"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/cmd/internal/cli/kubeapi"
	"github.com/opslog/opslog/cmd/internal/kube/kubeblocks"
	"github.com/opslog/opslog/events/convert"
	"github.com/opslog/opslog/events/informer"
	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
	planner "github.com/opslog/opslog/executor/plan/ops"
)

// listTimeout is for all the pages of ops together.
const listTimeout = 2 * time.Minute

// workloadController looks for what would fight an engine in standalone mode over the pods.
func (c *checker) workloadController(ctx context.Context) error {
	const name = "workload controller"
	for _, kind := range kubeblocks.WorkloadKinds {
		list, resource := kubeapi.List(kind), kinds.Get(kind).Resource
		for _, namespace := range c.namespaces {
			if !c.served[kind] {
				break
			}
			switch err := c.api.List(ctx, list, ctrlclient.InNamespace(namespace), ctrlclient.Limit(1)); {
			case apierrors.IsForbidden(err):
				c.add(name, unknown, standalone, "may not list %s, which would show whether KubeBlocks manages the pods", resource)
				return nil
			case err != nil:
				return err
			case len(list.Items) > 0:
				found := list.Items[0]
				c.add(name, fail, standalone, "KubeBlocks manages the pods: %s %s/%s exists", kind, found.GetNamespace(), found.GetName())
				return nil
			}
		}
	}
	switch pods := slices.Concat(c.managers.On, c.managers.Off); {
	case len(pods) > 0:
		c.add(name, fail, standalone, "KubeBlocks' manager runs in the pod %s", pods[0])
	case c.served[record.KindComponent]:
		c.add(name, unknown, standalone, "KubeBlocks' CRDs are installed; its manager was not found, and may run elsewhere")
	default:
		c.add(name, pass, standalone, "KubeBlocks is not installed")
	}
	return nil
}

// opsController looks for what would fight an engine in operate mode over the ops.
func (c *checker) opsController(ctx context.Context) error {
	const name = "ops controller"
	if !c.served[record.KindOpsRequest] || !c.served[record.KindComponent] {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, max(listTimeout, c.config.Timeout))
	defer cancel()
	// If they may not be listed, the check of permissions says so.
	ops, err := informer.List(ctx, informer.Options{
		Config: c.config, Kinds: []record.Kind{record.KindOpsRequest}, Namespaces: c.namespaces, Converter: convert.New(nil),
	})
	if err != nil {
		return err
	}
	var last *record.Object
	var stranded []string
	for _, op := range ops.Objects {
		if !op.StockWrote.IsZero() && (last == nil || op.StockWrote.After(last.StockWrote)) {
			last = op
		}
		request := record.As[opsv1.OpsRequest](op)
		if request != nil && !request.Status.Phase.Final() && !op.StockWrote.IsZero() && planner.NeedsKubeBlocks(&request.Spec) {
			stranded = append(stranded, op.Namespace+"/"+op.Name)
		}
	}
	switch {
	case len(c.managers.On) > 0:
		c.add(name, fail, operate, "KubeBlocks' is on in the pod %s; %s", c.managers.On[0], kubeblocks.SwitchOff)
	case len(c.managers.Off) > 0:
		c.add(name, pass, operate, "KubeBlocks' is off in the pod %s", c.managers.Off[0])
	case last != nil:
		c.add(name, unknown, operate,
			"KubeBlocks' manager was not found, and it wrote the op %s/%s at %s; make sure that it has --operations=false",
			last.Namespace, last.Name, last.StockWrote.Format(time.RFC3339))
	default:
		c.add(name, unknown, operate, "KubeBlocks' manager was not found; make sure that it runs, with --operations=false")
	}
	if len(stranded) > 0 {
		c.add("ops in flight", fail, operate, "only KubeBlocks can finish %s; let it finish first", strings.Join(stranded, ", "))
	}
	return nil
}
