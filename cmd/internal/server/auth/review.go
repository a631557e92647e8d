package auth

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/validation"
	authenticationclient "k8s.io/client-go/kubernetes/typed/authentication/v1"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
)

const (
	// remembered is how long a review's answer stands, and so how late a change of rights can take effect.
	remembered = 30 * time.Second
	// An expired entry is freed only when its cache is full, and a user with many groups is large.
	maxUsers      = 1 << 12
	maxGrants     = 1 << 16
	maxToken      = 32 << 10
	reviewTimeout = 10 * time.Second
	reviewsAtOnce = 16
)

var (
	// ErrUnchecked means that Kubernetes could not be asked. Nobody is let in meanwhile.
	ErrUnchecked = errors.New("access cannot be checked")

	errNoToken  = errors.New("this engine asks for a Kubernetes token: send it as a bearer token, or give it to the CLI in OPSLOG_TOKEN")
	errBadToken = errors.New("the token was not accepted by Kubernetes; it may have expired, or be for another audience")
)

// A reviewer puts questions of access to the API server.
type reviewer struct {
	tokens        authenticationclient.TokenReviewInterface
	rights        authorizationclient.SubjectAccessReviewInterface
	namespaces    coreclient.NamespaceInterface
	audiences     []string
	users, grants *cache.LRUExpireCache
	// logins is nil if only tokens are taken.
	logins *logins
}

func newReviewer(kube *rest.Config, options Options) (*reviewer, error) {
	// Each client has a rate limit of its own, so a flood of bad tokens or secrets holds up no op, and no user who is remembered.
	kube = rest.CopyConfig(kube)
	kube.RateLimiter, kube.QPS, kube.Burst, kube.Timeout = nil, 20, 50, reviewTimeout
	authentication, err := authenticationclient.NewForConfig(kube)
	if err != nil {
		return nil, err
	}
	var logins *logins
	if options.LoginService != "" {
		if logins, err = newLogins(kube, options); err != nil {
			return nil, err
		}
	}
	kube.QPS, kube.Burst = 200, 1000
	authorization, err := authorizationclient.NewForConfig(kube)
	if err != nil {
		return nil, err
	}
	core, err := coreclient.NewForConfig(kube)
	if err != nil {
		return nil, err
	}
	r := &reviewer{tokens: authentication.TokenReviews(), rights: authorization.SubjectAccessReviews(), namespaces: core.Namespaces(),
		logins: logins, users: cache.NewLRUExpireCache(maxUsers), grants: cache.NewLRUExpireCache(maxGrants)}
	if options.Audience != "" {
		r.audiences = []string{options.Audience}
	}
	return r, nil
}

// A User is whoever holds a token or a login. The zero User has none, and may read nothing.
type User struct {
	info     authenticationv1.UserInfo
	token    [sha256.Size]byte
	reviewer *reviewer
}

// Name is what Kubernetes calls the user.
func (u *User) Name() string { return u.info.Username }

func (r *reviewer) authenticate(ctx context.Context, token string) (*User, error) {
	switch {
	case token == "":
		return nil, errNoToken
	case len(token) > maxToken:
		return nil, errBadToken
	}
	digest := sha256.Sum256([]byte(token))
	if user, found := r.users.Get(digest); found {
		return user.(*User), nil
	}
	ctx, cancel := context.WithTimeout(ctx, reviewTimeout)
	defer cancel()
	review, err := r.tokens.Create(ctx, &authenticationv1.TokenReview{
		Spec: authenticationv1.TokenReviewSpec{Token: token, Audiences: r.audiences},
	}, metav1.CreateOptions{})
	if err != nil {
		return nil, fmt.Errorf("%w: TokenReview: %w", ErrUnchecked, err)
	}
	// An authenticator that knows nothing of audiences accepts the token and names none.
	otherAudience := r.audiences != nil && !slices.Contains(review.Status.Audiences, r.audiences[0])
	if !review.Status.Authenticated || otherAudience {
		return nil, errBadToken
	}
	user := &User{info: review.Status.User, token: digest, reviewer: r}
	r.users.Add(digest, user, remembered)
	return user, nil
}

type grant struct {
	token [sha256.Size]byte
	right authorizationv1.ResourceAttributes
}

// verdict is the answer to a grant. For a right in a namespace, since is when that namespace was created.
type verdict struct {
	allowed bool
	since   time.Time
}

// Reads reports whether the user may list OpsRequests in a namespace, or in all if it is empty.
func (u *User) Reads(ctx context.Context, namespace string) (bool, error) {
	_, allowed, err := u.ReadsSince(ctx, namespace)
	return allowed, err
}

// ReadsSince is Reads that also says when the namespace was created. The right does not reach an earlier one of its name.
func (u *User) ReadsSince(ctx context.Context, namespace string) (created time.Time, allowed bool, err error) {
	if namespace != "" && validation.IsDNS1123Label(namespace) != nil {
		return time.Time{}, false, nil
	}
	right := authorizationv1.ResourceAttributes{Verb: "list", Group: opsv1.GroupVersion.Group, Resource: "opsrequests"}
	right.Namespace = namespace
	v, err := u.may(ctx, right)
	return v.since, v.allowed, err
}

// ReadsLog reports whether the user may get the log of a pod, which may be gone. A right
// in its namespace does not reach a pod that was created in an earlier one of that name.
func (u *User) ReadsLog(ctx context.Context, pod types.NamespacedName, created time.Time) (bool, error) {
	right := authorizationv1.ResourceAttributes{Verb: "get", Resource: "pods", Subresource: "log"}
	if v, err := u.may(ctx, right); err != nil || v.allowed {
		return v.allowed, err
	}
	right.Namespace, right.Name = pod.Namespace, pod.Name
	v, err := u.may(ctx, right)
	return v.allowed && !created.Before(v.since), err
}

// Sends reports whether the user may post commands to a hub. The resource exists only in RBAC.
func (u *User) Sends(ctx context.Context) (bool, error) {
	v, err := u.may(ctx, authorizationv1.ResourceAttributes{Verb: "create", Group: "opslog.io", Resource: "commands"})
	return v.allowed, err
}

func (u *User) may(ctx context.Context, right authorizationv1.ResourceAttributes) (verdict, error) {
	if u.reviewer == nil {
		return verdict{}, nil
	}
	key := grant{u.token, right}
	if v, found := u.reviewer.grants.Get(key); found {
		return v.(verdict), nil
	}
	spec := authorizationv1.SubjectAccessReviewSpec{
		User: u.info.Username, UID: u.info.UID, Groups: u.info.Groups, Extra: map[string]authorizationv1.ExtraValue{},
		ResourceAttributes: &right,
	}
	for name, values := range u.info.Extra {
		spec.Extra[name] = authorizationv1.ExtraValue(values)
	}
	review, err := u.reviewer.rights.Create(ctx, &authorizationv1.SubjectAccessReview{Spec: spec}, metav1.CreateOptions{})
	if err != nil {
		return verdict{}, fmt.Errorf("%w: SubjectAccessReview: %w", ErrUnchecked, err)
	}
	v := verdict{allowed: review.Status.Allowed}
	// The namespace is read after the review and remembered with it, so a new right never meets an old namespace.
	if v.allowed && right.Namespace != "" {
		switch namespace, err := u.reviewer.namespaces.Get(ctx, right.Namespace, metav1.GetOptions{}); {
		case apierrors.IsNotFound(err):
			v.allowed = false
		case err != nil:
			return verdict{}, fmt.Errorf("%w: get the namespace: %w", ErrUnchecked, err)
		default:
			v.since = namespace.CreationTimestamp.Time
		}
	}
	u.reviewer.grants.Add(key, v, remembered)
	return v, nil
}

// Readable returns those of the namespaces that the user reads, in order.
func (u *User) Readable(ctx context.Context, namespaces []string) ([]string, error) {
	kept := make([]string, len(namespaces))
	reviews, ctx := errgroup.WithContext(ctx)
	reviews.SetLimit(reviewsAtOnce)
	for i, namespace := range namespaces {
		reviews.Go(func() error {
			allowed, err := u.Reads(ctx, namespace)
			if allowed {
				kept[i] = namespace
			}
			return err
		})
	}
	err := reviews.Wait()
	return slices.DeleteFunc(kept, func(namespace string) bool { return namespace == "" }), err
}
