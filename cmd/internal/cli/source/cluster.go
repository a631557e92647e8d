package source

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/opslog/opslog/cmd/internal/kube/kubeconfig"
	"github.com/opslog/opslog/events/convert"
	"github.com/opslog/opslog/events/dump"
	"github.com/opslog/opslog/events/informer"
	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain"
)

// ClusterKinds is what a diagnosis can use. A ServiceDescriptor is not, and it may hold a password.
var ClusterKinds = slices.DeleteFunc(kinds.Watched(record.ModeObserve), func(kind record.Kind) bool {
	return kind == record.KindServiceDescriptor
})

// OrCluster lets a command that needs only the present read Kubernetes when no engine runs.
func (f *Flags) OrCluster(cmd *cobra.Command) {
	f.orCluster = true
	cmd.Flags().BoolVar(&f.noEngine, "no-engine", false, "read the cluster through the kubeconfig, even if an engine runs")
}

// clusterInstead reads the cluster in place of an engine that is unfit, if the command can. An engine that
// the user named by its address is replaced only by a cluster that the user named too: it may be another's.
func (f *Flags) clusterInstead(ctx context.Context, unfit error) (*Source, error) {
	other := errors.Is(unfit, errOtherCluster)
	_, installed := errors.AsType[releaseError](unfit)
	switch {
	case !f.orCluster:
		return nil, unfit
	case installed:
	case !wrongOrAbsent(unfit), other && f.server != "":
		return nil, unfit
	case f.named() != "" && !f.namesCluster():
		return nil, fmt.Errorf("%w; --no-engine reads the cluster instead", unfit)
	}
	s, err := f.readCluster(ctx)
	if err != nil {
		return nil, fmt.Errorf("%w; and %w; --from reads a file", unfit, err)
	}
	if other || installed {
		s.notes = append(s.notes, fmt.Sprintf("The engine was not asked: %v.", unfit))
	}
	return s, nil
}

func (f *Flags) readCluster(ctx context.Context) (*Source, error) {
	config, err := kubeconfig.Load(f.kube)
	if err != nil {
		return nil, err
	}
	namespace, _, err := f.kube.ToRawKubeConfigLoader().Namespace()
	if err != nil {
		return nil, fmt.Errorf("the kubeconfig cannot be loaded: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(config.Timeout, defaultTimeout))
	defer cancel()
	converter := convert.New([]byte(rand.Text()))
	list := func(namespace string) (informer.Listing, error) {
		options := informer.Options{Config: config, Kinds: ClusterKinds, Namespaces: []string{namespace}, Converter: converter}
		return informer.List(ctx, options)
	}
	// The op may be in another namespace than the kubeconfig's, so unless one is named, all are read if they may be.
	scope := *f.kube.Namespace
	if f.allNamespaces {
		scope = ""
	}
	listing, err := list(scope)
	if err == nil && scope == "" && !f.allNamespaces && confined(listing) {
		scope = namespace
		listing, err = list(scope)
	}
	if err = cmp.Or(err, CheckListing(listing)); err != nil {
		return nil, fmt.Errorf("the cluster at %s cannot be read: %w", config.Host, err)
	}
	t := dump.Snapshot(listing.Objects, listing.Kinds, time.Now().UTC())
	if err := t.Adapt(); err != nil {
		return nil, err
	}
	s, err := play(ctx, t, explain.NowEngine)
	if err != nil {
		return nil, err
	}
	s.Namespace, s.guessed = namespace, scope == ""
	s.Direct, s.Scrub = true, converter.Scrub
	s.notes = append(s.notes,
		fmt.Sprintf("Read from the cluster at %s, with no engine: this is the present state, without its history.", config.Host))
	return s, nil
}

// CheckListing refuses a listing that has neither Clusters nor ops, since no answer can come of it.
func CheckListing(listing informer.Listing) error {
	clusters, ops := listing.Unread[record.KindCluster], listing.Unread[record.KindOpsRequest]
	switch {
	case clusters == nil || ops == nil:
		return nil
	case apierrors.IsNotFound(clusters):
		return errors.New("it has no CRD for the Clusters and OpsRequests of KubeBlocks 1.0 or 1.1; " +
			"if it runs KubeBlocks 0.9, give --from the output of kubectl get cluster,cmp,its,ops,pods,pvc,events -o yaml")
	}
	return clusters
}

// confined reports whether the user may not list some kind across namespaces.
func confined(listing informer.Listing) bool {
	for kind, err := range listing.Unread {
		if _, namespaced := kinds.Resource(kind); namespaced && apierrors.IsForbidden(err) {
			return true
		}
	}
	return false
}

// errOtherCluster means that an engine is not known to watch the Kubernetes cluster that the user means.
var errOtherCluster = errors.New("name that cluster's engine with --server or OPSLOG_SERVER, or the engine's cluster with --context")

// namesCluster reports whether the command line says which Kubernetes cluster it means.
func (f *Flags) namesCluster() bool {
	for _, flag := range []*string{f.kube.KubeConfig, f.kube.Context, f.kube.ClusterName, f.kube.APIServer} {
		if flag != nil && *flag != "" {
			return true
		}
	}
	return false
}

// checkEngine keeps a command from answering about another Kubernetes cluster than the user means. That is the one
// on the command line or, unless they named an engine, that of the current context, as it would be for kubectl.
func (f *Flags) checkEngine(ctx context.Context, engine *Source, named bool) error {
	explicit := f.namesCluster()
	engineAsMeant := named && !explicit
	if engineAsMeant && !f.orCluster {
		return nil
	}
	status, err := engine.Status(ctx)
	// A hub watches no cluster, and there --site says which is meant.
	hub := status.Kubernetes == kubeconfig.Identity{}
	hubAsMeant := hub && (*f.kube.Context == "" || f.site != "" || f.onlyHub)
	switch localEngine := err == nil && !named && !hub; {
	case localEngine && f.onlyHub:
		return errors.New("the server on this machine is an engine, and no hub; name the hub in OPSLOG_SERVER")
	case localEngine && f.site != "" && f.site != status.Site:
		return fmt.Errorf("the server on this machine is no hub, and has only the log of site %q", status.Site)
	}
	if err != nil || engineAsMeant || hubAsMeant {
		return err
	}
	config, err := kubeconfig.Load(f.kube)
	if err != nil {
		if explicit {
			return err
		}
		return nil // An engine needs no kubeconfig.
	}
	if hub {
		return fmt.Errorf("this is a hub, or an engine that does not say whether it watches the cluster at %s; use --site, or %w",
			config.Host, errOtherCluster)
	}
	switch same, err := status.Kubernetes.Reaches(ctx, config); {
	case same:
		return nil
	case err == nil:
		return fmt.Errorf("the engine of site %s watches another Kubernetes cluster than the one at %s; %w",
			status.Site, config.Host, errOtherCluster)
	default:
		return fmt.Errorf("cannot tell whether the engine of site %s watches the Kubernetes cluster at %s (%w); "+
			"to ask it all the same, give --server and no --context or --kubeconfig; or %w", status.Site, config.Host, err, errOtherCluster)
	}
}
