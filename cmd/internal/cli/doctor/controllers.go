package doctor

import (
	"context"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/cmd/internal/kube/kubeblocks"
	"github.com/opslog/opslog/events/convert"
	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
	planner "github.com/opslog/opslog/executor/plan/ops"
)

// workloadController looks for what would fight an engine in standalone mode over the pods.
func (e *examiner) workloadController(ctx context.Context) error {
	const name = "workload controller"
	for _, kind := range kubeblocks.WorkloadKinds {
		gvr, _ := kinds.Resource(kind)
		for _, namespace := range e.namespaces {
			if !e.served[kind] {
				break
			}
			switch list, err := e.objects.Resource(gvr).Namespace(namespace).List(ctx, metav1.ListOptions{Limit: 1}); {
			case apierrors.IsForbidden(err):
				e.add(name, unknown, standalone, "may not list %s, which would show whether KubeBlocks manages the pods", gvr.Resource)
				return nil
			case err != nil:
				return err
			case len(list.Items) > 0:
				found := list.Items[0]
				e.add(name, fail, standalone, "KubeBlocks manages the pods: %s %s/%s exists", kind, found.GetNamespace(), found.GetName())
				return nil
			}
		}
	}
	switch managers, err := kubeblocks.Find(ctx, e.client.CoreV1()); {
	case err != nil && !apierrors.IsForbidden(err):
		return err
	case len(managers.On)+len(managers.Off) > 0:
		e.add(name, fail, standalone, "KubeBlocks' manager runs in the pod %s", slices.Concat(managers.On, managers.Off)[0])
	case e.served[record.KindComponent]:
		e.add(name, unknown, standalone, "KubeBlocks' CRDs are installed; its manager was not found, and may run elsewhere")
	default:
		e.add(name, pass, standalone, "KubeBlocks is not installed")
	}
	return nil
}

// opsController looks for what would fight an engine in operate mode over the ops.
func (e *examiner) opsController(ctx context.Context) error {
	const name = "ops controller"
	if !e.served[record.KindOpsRequest] || !e.served[record.KindComponent] {
		return nil
	}
	managers, err := kubeblocks.Find(ctx, e.client.CoreV1())
	if err != nil && !apierrors.IsForbidden(err) {
		return err
	}
	ops, err := e.ops(ctx)
	if err != nil && !apierrors.IsForbidden(err) {
		return err
	}
	var last *record.Object
	var stranded []string
	for _, op := range ops {
		if !op.StockWrote.IsZero() && (last == nil || op.StockWrote.After(last.StockWrote)) {
			last = op
		}
		if request := record.As[opsv1.OpsRequest](op); request != nil && !request.Status.Phase.Final() && planner.NeedsKubeBlocks(&request.Spec) {
			stranded = append(stranded, op.Namespace+"/"+op.Name)
		}
	}
	switch {
	case len(managers.On) > 0:
		e.add(name, fail, operate, "KubeBlocks' is on in the pod %s; %s", managers.On[0], kubeblocks.SwitchOff)
	case len(managers.Off) > 0:
		e.add(name, pass, operate, "KubeBlocks' is off in the pod %s", managers.Off[0])
	case last != nil:
		e.add(name, unknown, operate,
			"KubeBlocks' manager was not found, and it wrote the op %s/%s at %s; make sure that it has --operations=false",
			last.Namespace, last.Name, last.StockWrote.Format(time.RFC3339))
	default:
		e.add(name, unknown, operate, "KubeBlocks' manager was not found; make sure that it runs, with --operations=false")
	}
	if len(stranded) > 0 {
		e.add("ops in flight", fail, operate, "only KubeBlocks can run %s; let it finish first", strings.Join(stranded, ", "))
	}
	return nil
}

func (e *examiner) ops(ctx context.Context) (ops []*record.Object, err error) {
	gvr, _ := kinds.Resource(record.KindOpsRequest)
	converter := convert.New(nil)
	for _, namespace := range e.namespaces {
		list := func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return e.objects.Resource(gvr).Namespace(namespace).List(ctx, options)
		}
		if err := pager.New(list).EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
			op, err := converter.Object(item)
			if err == nil {
				ops = append(ops, op)
			}
			return err
		}); err != nil {
			return ops, err
		}
	}
	return ops, nil
}
