package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/opslog/opslog/cmd/internal/cli/console"
	"github.com/opslog/opslog/cmd/internal/client"
)

// openEngine returns the engine that the user means: the one they named, one on this machine, or one that is installed.
func (f *Flags) openEngine(ctx context.Context, timeout time.Duration) (*Source, error) {
	namespace, _, err := f.kube.ToRawKubeConfigLoader().Namespace()
	// An engine needs no kubeconfig, so a bad one matters only if it was asked for.
	if askedFor := *f.kube.KubeConfig != "" || *f.kube.Context != ""; err != nil && askedFor {
		return nil, fmt.Errorf("cannot load the kubeconfig: %w", err)
	}
	namespace = cmp.Or(namespace, "default")
	scope := namespace
	if f.allNamespaces {
		scope = ""
	}
	if *f.kube.Namespace == "" {
		scope = cmp.Or(f.aboutNamespace, scope)
	}
	s, err := f.findEngine(ctx, scope, cmp.Or(timeout, defaultTimeout))
	if err != nil {
		return f.clusterInstead(ctx, err)
	}
	s.Namespace, s.Live, s.guessed = namespace, true, true
	return s, nil
}

// named returns the URL that the user gave, if any.
func (f *Flags) named() string { return cmp.Or(f.server, os.Getenv("OPSLOG_SERVER")) }

// A releaseError says why an installed engine cannot be asked.
type releaseError struct{ error }

func (e releaseError) Unwrap() error { return e.error }

func (f *Flags) findEngine(ctx context.Context, namespace string, timeout time.Duration) (*Source, error) {
	url := f.named()
	if strings.HasPrefix(url, client.ReleaseScheme) {
		s, err := f.installed(ctx, url, namespace, timeout)
		if err != nil {
			return nil, releaseError{fmt.Errorf("cannot ask %s: %w", url, err)}
		}
		return s, nil
	}
	api, err := dial(url, f.serverCA, timeout)
	if err != nil {
		return nil, err
	}
	engine := &Source{Client: api}
	unfit := f.checkEngine(ctx, engine, url != "")
	if unfit == nil && url == "" {
		return f.localOrInstalled(ctx, engine, timeout)
	}
	// A cluster on the command line outranks an engine in the environment.
	outranked := f.server == "" && f.namesCluster() && wrongOrAbsent(unfit)
	if unfit == nil || (url != "" && !outranked) {
		return engine, unfit
	}
	switch s, err := f.installed(ctx, "", namespace, timeout); {
	case errors.Is(err, errNotInstalled):
		return nil, fmt.Errorf("%w; %w", unfit, err)
	case err != nil:
		return nil, releaseError{err}
	default:
		return s, nil
	}
}

func wrongOrAbsent(err error) bool {
	return errors.Is(err, errOtherCluster) || errors.Is(err, client.ErrUnreachable)
}

// localServer is a variable so that tests need not take its port.
var localServer = defaultServer

// dial returns a client of an engine or a hub, and takes from the environment what the flags leave open.
// It never lends the engine the kubeconfig's credentials, with which it could act as the user.
func dial(url, caFile string, timeout time.Duration) (*client.Client, error) {
	api, err := client.New(cmp.Or(url, localServer), timeout)
	if err != nil {
		return nil, err
	}
	return api, api.Login(strings.TrimSpace(os.Getenv("OPSLOG_TOKEN")), cmp.Or(caFile, os.Getenv("OPSLOG_SERVER_CA")))
}

// Hub returns a client for a command whose --server is Kubernetes'. What url leaves open is as for any other command.
func Hub(cmd *cobra.Command, url string, kube *genericclioptions.ConfigFlags, timeout time.Duration) (*client.Client, error) {
	f := &Flags{server: url, kube: kube, onlyHub: true}
	// The kubeconfig may be of any cluster, so a hub that is named is not held to it.
	if url = f.named(); url != "" && !strings.HasPrefix(url, client.ReleaseScheme) {
		return dial(url, "", timeout)
	}
	s, err := f.findEngine(cmd.Context(), "", timeout)
	if err != nil {
		return nil, err
	}
	for _, note := range s.notes {
		console.Linef(cmd.ErrOrStderr(), "%s", note)
	}
	return s.Client, nil
}
