package client

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/client-go/rest"
)

const (
	// ReleaseScheme begins the URL of a release, as in kube://NAMESPACE/SERVICE.
	ReleaseScheme = "kube://"
	// announcement begins the non-resource URL by which a release's ClusterRole describes it.
	announcement = "/opslog.io/release?"
)

// A Release is an engine or a hub that the chart has installed.
type Release struct {
	Service types.NamespacedName
	Hub     bool
	Site    string
	// Namespaces are those that an engine watches, or none for all.
	Namespaces []string
	// NoLogin says why it cannot be reached through the API server, or is empty.
	NoLogin string
}

// URL is what names the release in --server.
func (r Release) URL() string { return ReleaseScheme + r.Service.String() }

// Watches reports whether an engine watches a namespace, or all if that is empty.
func (r Release) Watches(namespace string) bool {
	return len(r.Namespaces) == 0 || slices.Contains(r.Namespaces, namespace)
}

func (r Release) String() string {
	switch {
	case r.Hub:
		return r.URL() + " (a hub)"
	case len(r.Namespaces) == 0:
		return fmt.Sprintf("%s (site %s, all namespaces)", r.URL(), r.Site)
	}
	return fmt.Sprintf("%s (site %s, only %s)", r.URL(), r.Site, strings.Join(r.Namespaces, ", "))
}

var noLoginCauses = map[string]string{
	"off":         "the chart's login.groups is empty",
	"unsupported": "logins need the ValidatingAdmissionPolicy of Kubernetes 1.30, and the chart was installed on an older one",
}

// Installed lists the releases in a Kubernetes cluster. They are found among the user's own RBAC rules, which anyone may
// ask for. Only a ClusterRole can hold a non-resource URL, so the owner of a namespace cannot pose as a release.
func Installed(ctx context.Context, config *rest.Config) ([]Release, error) {
	api, err := authorizationclient.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	review, err := api.SelfSubjectRulesReviews().Create(ctx, &authorizationv1.SelfSubjectRulesReview{
		Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: metav1.NamespaceSystem},
	}, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	var urls []string
	for _, rule := range review.Status.NonResourceRules {
		urls = append(urls, rule.NonResourceURLs...)
	}
	slices.Sort(urls)
	var releases []Release
	for _, text := range slices.Compact(urls) {
		if release, ok := parseAnnouncement(text); ok {
			releases = append(releases, release)
		}
	}
	return releases, nil
}

func parseAnnouncement(text string) (Release, bool) {
	query, announced := strings.CutPrefix(text, announcement)
	values, err := url.ParseQuery(query)
	release := Release{
		Service: types.NamespacedName{Namespace: values.Get("namespace"), Name: values.Get("service")},
		Hub:     values.Get("role") == "hub", Site: values.Get("site"), Namespaces: values["watches"],
		NoLogin: noLoginCauses[values.Get("login")],
	}
	return release, announced && err == nil && validService(release.Service)
}

// ParseService reads NAMESPACE/SERVICE.
func ParseService(text string) (types.NamespacedName, error) {
	namespace, name, _ := strings.Cut(text, "/")
	service := types.NamespacedName{Namespace: namespace, Name: name}
	if !validService(service) {
		return service, fmt.Errorf("%q is not NAMESPACE/SERVICE, such as opslog/opslog", text)
	}
	return service, nil
}

func validService(service types.NamespacedName) bool {
	return validation.IsDNS1123Label(service.Namespace) == nil && validation.IsDNS1123Label(service.Name) == nil
}
