package source

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/opslog/opslog/cmd/internal/client"
	"github.com/opslog/opslog/cmd/internal/kube/kubeconfig"
)

// noteTimeout is short, because an engine on this machine must answer while the API server does not.
const noteTimeout = time.Second

// errNotInstalled means that no release is known that could answer.
var errNotInstalled = errors.New("the kubeconfig leads to no installed engine")

// localOrInstalled returns the server on this machine, with a note if a release could be meant.
// Only the hub in a cluster that the command line names outranks it.
func (f *Flags) localOrInstalled(ctx context.Context, local *Source, timeout time.Duration) (*Source, error) {
	config, err := kubeconfig.Load(f.kube)
	if err != nil {
		return local, nil //nolint:nilerr // An engine needs no kubeconfig.
	}
	mayBeOutranked, patience := f.onlyHub && f.namesCluster(), noteTimeout
	if mayBeOutranked {
		patience = timeout
	} else if config.ExecProvider != nil {
		config.ExecProvider.StdinUnavailable = true
	}
	releases, err := kubeconfig.Within(ctx, patience,
		func(ctx context.Context) ([]client.Release, error) { return client.Installed(ctx, config) })
	if f.onlyHub {
		releases = those(releases, isHub)
	}
	switch {
	case mayBeOutranked && err != nil:
		return nil, fmt.Errorf("cannot tell whether the cluster at %s has a hub (%w); name the hub in OPSLOG_SERVER", config.Host, err)
	case mayBeOutranked && len(releases) > 0:
		return f.installed(ctx, "", "", timeout)
	case len(releases) > 0:
		local.notes = append(local.notes, fmt.Sprintf("This asks the server on this machine. To ask %s instead, name it in OPSLOG_SERVER.",
			describe(releases, "or")))
	}
	return local, nil
}

// installed returns the release in the kubeconfig's cluster that the command means, once that has answered.
// A URL names one. Without a URL the choice goes by the namespace, which is empty for all.
func (f *Flags) installed(ctx context.Context, url, namespace string, timeout time.Duration) (*Source, error) {
	config, err := kubeconfig.Load(f.kube)
	if errors.Is(err, kubeconfig.ErrNone) {
		return nil, errNotInstalled
	} else if err != nil {
		return nil, fmt.Errorf("%w: %w", errNotInstalled, err)
	}
	config.Timeout = timeout
	releases, err := client.Installed(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNotInstalled, err)
	}
	release, err := f.choose(releases, url, namespace)
	if err != nil {
		return nil, err
	}
	api, err := client.Through(config, release, timeout)
	if err != nil {
		return nil, err
	}
	if _, err := api.Status(ctx); err != nil {
		return nil, err
	}
	s := &Source{Client: api}
	switch several := len(releases) > 1; {
	case url != "":
	case release.Hub && !f.onlyHub:
		s.notes = append(s.notes, fmt.Sprintf("No engine in this cluster fits, so this asks %s, which tells of its sites.", release))
	case several && !release.Watches(""):
		s.notes = append(s.notes, fmt.Sprintf("Of the releases in this cluster, this asks %s.", release))
	}
	if len(releases) > 1 {
		f.oneOfSeveral = release.URL()
	}
	f.throughKubeconfig = true
	return s, nil
}

// choose returns the one release that fits.
func (f *Flags) choose(releases []client.Release, url, namespace string) (client.Release, error) {
	if len(releases) == 0 {
		return client.Release{}, errNotInstalled
	}
	fitting, wanted := f.fitting(releases, url, namespace)
	switch len(fitting) {
	case 0:
		return client.Release{}, fmt.Errorf("no release in this cluster %s; it has %s", wanted, describe(releases, "and"))
	case 1:
		return fitting[0], nil
	}
	return client.Release{}, fmt.Errorf("more than one release %s: %s; name one in OPSLOG_SERVER", wanted, describe(fitting, "and"))
}

// fitting returns the releases that the command could mean, and words for what they have in common.
func (f *Flags) fitting(releases []client.Release, url, namespace string) (_ []client.Release, wanted string) {
	var hubs []client.Release
	if !f.onlyEngine {
		hubs = those(releases, isHub)
	}
	engines := those(releases, func(r client.Release) bool { return !r.Hub && (f.site == "" || r.Site == f.site) })
	watching := those(engines, func(r client.Release) bool { return r.Watches(namespace) })
	namedNamespace := *f.kube.Namespace != "" && !f.allNamespaces
	switch {
	case url != "":
		return those(releases, func(r client.Release) bool { return r.URL() == url }), "is " + url
	case f.onlyHub, len(engines) == 0 && len(hubs) > 0:
		return hubs, "is a hub"
	case len(engines) == 0 && f.site != "":
		return nil, "knows site " + f.site
	case len(engines) == 1 && !namedNamespace:
		return engines, "is an engine"
	case namespace == "":
		return watching, "watches all namespaces"
	}
	return watching, "watches namespace " + namespace
}

func isHub(r client.Release) bool { return r.Hub }

func those(releases []client.Release, keep func(client.Release) bool) []client.Release {
	return slices.DeleteFunc(slices.Clone(releases), func(r client.Release) bool { return !keep(r) })
}

func describe(releases []client.Release, conjunction string) string {
	texts := make([]string, len(releases))
	for i, release := range releases {
		texts[i] = release.String()
	}
	return strings.Join(texts, " "+conjunction+" ")
}
