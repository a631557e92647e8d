package engine

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/opslog/opslog/events/record"
)

// PodOptions fit the pods of standalone mode, and those of Custom ops, to a platform.
type PodOptions struct {
	AgentImage      string
	AgentPullPolicy string
	PullSecrets     []string
	Registry        string
	AssignedUIDs    bool
	ToolOptions
}

// AddFlags adds the flags that set the options.
func (o *PodOptions) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.AgentImage, "agent-image", "",
		"an image with opslog-agent on its PATH, for the pods of standalone mode (default the node's own image opslog, never pulled)")
	flags.StringVar(&o.AgentPullPolicy, "agent-pull-policy", "", "Always, IfNotPresent or Never, for --agent-image (default Kubernetes')")
	flags.StringSliceVar(&o.PullSecrets, "pull-secrets", nil, "Secrets in each Cluster's namespace with which its pods pull their images")
	flags.StringVar(&o.Registry, "registry", "", "HOST[/PATH] of a mirror from which to pull the definitions' images")
	flags.BoolVar(&o.AssignedUIDs, "assigned-uids", false,
		"name no user or group in pods, since the platform assigns them, as OpenShift does")
	o.addFlags(flags)
}

// registryPattern wants a dot, a port or localhost, without which a container runtime takes the host for a path on Docker Hub.
var registryPattern = regexp.MustCompile(
	`^(localhost|[a-zA-Z0-9-]+(\.[a-zA-Z0-9-]+)+|([a-zA-Z0-9.-]+|\[[0-9a-fA-F:]+\]):\d+)(/[a-z0-9]+([._-]+[a-z0-9]+)*)*$`)

// Check refuses what would make every pod fail, and trims the rest.
func (o *PodOptions) Check() error {
	switch policy := corev1.PullPolicy(o.AgentPullPolicy); {
	case !slices.Contains([]corev1.PullPolicy{"", corev1.PullAlways, corev1.PullIfNotPresent, corev1.PullNever}, policy):
		return fmt.Errorf("--agent-pull-policy takes Always, IfNotPresent or Never, not %q", policy)
	case o.AgentImage == "" && policy != "" && policy != corev1.PullNever:
		return errors.New("--agent-pull-policy needs --agent-image: no image is published, so none is pulled by default")
	case strings.ContainsAny(o.AgentImage, " \t\n") || strings.Contains(o.AgentImage, "://"):
		return fmt.Errorf("--agent-image takes an image such as registry.example/opslog:1, not %q", o.AgentImage)
	}
	if o.Registry = strings.TrimSuffix(o.Registry, "/"); o.Registry != "" && !registryPattern.MatchString(o.Registry) {
		return errors.New("--registry takes HOST[/PATH], such as registry.example/mirror, with no scheme, login or tag")
	}
	for i, name := range o.PullSecrets {
		if o.PullSecrets[i] = strings.TrimSpace(name); len(validation.IsDNS1123Subdomain(o.PullSecrets[i])) > 0 {
			return fmt.Errorf("--pull-secrets takes the names of Secrets, not %q", name)
		}
	}
	return o.check()
}

func (e *engine) addPodOptions(epoch *record.Epoch) {
	o := e.Pods
	epoch.AgentImage, epoch.AgentPullPolicy = o.AgentImage, o.AgentPullPolicy
	epoch.PullSecrets, epoch.Registry, epoch.AssignedUIDs = o.PullSecrets, o.Registry, o.AssignedUIDs
	if o.AgentImage == "" {
		e.Logger.Warn("there is no --agent-image, so a pod with a sidecar starts only on a node that already has the image opslog")
	}
}
