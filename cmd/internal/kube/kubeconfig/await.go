package kubeconfig

import (
	"context"
	"errors"
	"net/url"
	"os"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
)

// AwaitNetwork waits until the API server gives any answer, and tells waiting each new cause. It waits only in a pod,
// whose injected proxy may start later than its containers. Elsewhere a silent server is more likely a wrong kubeconfig.
func AwaitNetwork(ctx context.Context, config *rest.Config, waiting func(cause error)) error {
	if os.Getenv("KUBERNETES_SERVICE_HOST") == "" {
		return nil
	}
	api, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return err
	}
	said := ""
	return wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		err := api.RESTClient().Get().AbsPath("/version").MaxRetries(0).Timeout(identifyTimeout).Do(ctx).Error()
		_, silent := errors.AsType[*url.Error](err)
		if silent && err.Error() != said {
			said = err.Error()
			waiting(err)
		}
		return !silent, nil
	})
}
