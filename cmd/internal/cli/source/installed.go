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

// errNotInstalled means that no release is known that could answer.
var errNotInstalled = errors.New("the kubeconfig leads to no installed engine")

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
	if url == "" && len(releases) > 1 && !release.Watches("") {
		s.notes = append(s.notes, fmt.Sprintf("Of the releases in this cluster, this asks %s.", release))
	}
	f.throughKubeconfig = true
	return s, nil
}

// choose returns the one release that fits.
func (f *Flags) choose(releases []client.Release, url, namespace string) (client.Release, error) {
	if len(releases) == 0 {
		return client.Release{}, errNotInstalled
	}
	hubs := those(releases, func(r client.Release) bool { return r.Hub })
	engines := those(releases, func(r client.Release) bool { return !r.Hub && (f.site == "" || r.Site == f.site) })
	namedNamespace := *f.kube.Namespace != "" && !f.allNamespaces
	var fitting []client.Release
	switch {
	case url != "":
		fitting = those(releases, func(r client.Release) bool { return r.URL() == url })
	case f.onlyHub, len(engines) == 0 && !f.onlyEngine:
		fitting = hubs
	case len(engines) == 1 && !namedNamespace:
		fitting = engines
	default:
		fitting = those(engines, func(r client.Release) bool { return r.Watches(namespace) })
	}
	if len(fitting) == 1 {
		return fitting[0], nil
	}
	wanted := "watches namespace " + namespace
	switch {
	case url != "":
		wanted = "is " + url
	case f.onlyHub, len(fitting) > 0 && fitting[0].Hub:
		wanted = "is a hub"
	case f.site != "" && len(engines) == 0:
		wanted = "knows site " + f.site
	case namespace == "":
		wanted = "watches all namespaces"
	}
	if len(fitting) == 0 {
		return client.Release{}, fmt.Errorf("no release in this cluster %s; it has %s", wanted, describe(releases))
	}
	return client.Release{}, fmt.Errorf("more than one release %s: %s; name one in OPSLOG_SERVER", wanted, describe(fitting))
}

func those(releases []client.Release, keep func(client.Release) bool) []client.Release {
	return slices.DeleteFunc(slices.Clone(releases), func(r client.Release) bool { return !keep(r) })
}

func describe(releases []client.Release) string {
	texts := make([]string, len(releases))
	for i, release := range releases {
		texts[i] = release.String()
	}
	return strings.Join(texts, " and ")
}
