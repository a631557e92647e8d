package auth

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	admissionclient "k8s.io/client-go/kubernetes/typed/admissionregistration/v1"
	eventsclient "k8s.io/client-go/kubernetes/typed/events/v1"
	"k8s.io/client-go/rest"

	"github.com/opslog/opslog/cmd/internal/client"
)

const (
	defaultLoginLifetime = 5 * time.Minute
	// policyDelay outlasts the time that API servers take to enforce a new policy. They reload them every second.
	policyDelay = 5 * time.Second
)

var (
	errNoLogins     = errors.New("this engine runs without --login-service, and takes only tokens")
	errUnknownLogin = errors.New("no such login was made")
	errExpiredLogin = errors.New("the login has expired; if it is new, the clocks of the engine and the API server differ")
	errEarlyLogin   = errors.New("the admission policy for logins has only just changed; try again in a few seconds")
)

// logins reads the Events that client.LoginEvent describes.
type logins struct {
	service   types.NamespacedName
	lifetime  time.Duration
	events    eventsclient.EventInterface
	admission admissionclient.AdmissionregistrationV1Interface
}

func newLogins(kube *rest.Config, options Options) (*logins, error) {
	service, err := client.ParseService(options.LoginService)
	if err != nil {
		return nil, fmt.Errorf("--login-service: %w", err)
	}
	if options.LoginLifetime < time.Second {
		return nil, errors.New("--login-lifetime must be at least 1s")
	}
	events, err := eventsclient.NewForConfig(kube)
	if err != nil {
		return nil, err
	}
	admission, err := admissionclient.NewForConfig(kube)
	return &logins{service: service, lifetime: options.LoginLifetime, events: events.Events(service.Namespace), admission: admission}, err
}

// authenticateLogin returns the user for whom a secret stands.
func (r *reviewer) authenticateLogin(ctx context.Context, secret string) (*User, error) {
	if r.logins == nil {
		return nil, errNoLogins
	}
	// No token has a line break, so this is never a token's digest.
	digest := sha256.Sum256([]byte("\n" + secret))
	if user, found := r.users.Get(digest); found {
		return user.(*User), nil
	}
	ctx, cancel := context.WithTimeout(ctx, reviewTimeout)
	defer cancel()
	info, left, err := r.logins.read(ctx, secret)
	if err != nil {
		return nil, err
	}
	user := &User{info: info, token: digest, reviewer: r}
	// A login never changes, so it is read only once. Its rights are remembered apart.
	r.users.Add(digest, user, left)
	return user, nil
}

// read returns who made a login, and how long it has left.
func (l *logins) read(ctx context.Context, secret string) (user authenticationv1.UserInfo, left time.Duration, err error) {
	event, err := l.events.Get(ctx, client.LoginName(l.service, secret), metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return user, 0, errUnknownLogin
	case err != nil:
		return user, 0, fmt.Errorf("%w: get the login: %w", ErrUnchecked, err)
	case !client.IsLoginOf(event, l.service, secret):
		return user, 0, errUnknownLogin
	}
	made := event.CreationTimestamp.Time
	if left = time.Until(made.Add(l.lifetime)); left <= 0 {
		return user, 0, errExpiredLogin
	}
	// The policy is read after the Event, so an Event that was changed while it was away meets a policy that is newer.
	switch since, err := l.enforcedSince(ctx); {
	case err != nil:
		return user, 0, fmt.Errorf("%w: the admission policy %s, which vouches for logins, is not in force: %w",
			ErrUnchecked, l.policy(), err)
	case made.Before(since):
		return user, 0, errEarlyLogin
	}
	return client.LoginUser(event), left, nil
}

// policy is the chart's name for the policy and its binding.
func (l *logins) policy() string { return l.service.Name + "." + l.service.Namespace + "-login" }

// enforcedSince returns the time from which false logins are known to have been refused.
func (l *logins) enforcedSince(ctx context.Context) (time.Time, error) {
	// A policy can exist and do nothing, as when its binding only warns or the admission plugin is off. A dry run stores nothing.
	falseLogin := client.LoginEvent(l.service, rand.Text(), authenticationv1.UserInfo{Username: "opslog:nobody"})
	_, err := l.events.Create(ctx, falseLogin, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if err == nil {
		return time.Time{}, errors.New("the API server would accept a false login")
	} else if !strings.Contains(err.Error(), client.FalseLogin) {
		return time.Time{}, err
	}
	policy, err := l.admission.ValidatingAdmissionPolicies().Get(ctx, l.policy(), metav1.GetOptions{})
	if err != nil {
		return time.Time{}, err
	}
	binding, err := l.admission.ValidatingAdmissionPolicyBindings().Get(ctx, l.policy(), metav1.GetOptions{})
	if err != nil {
		return time.Time{}, err
	}
	return lastChange(policy.ObjectMeta, binding.ObjectMeta).Add(policyDelay), nil
}

// lastChange returns when any of the objects was last written, apart from its status.
func lastChange(objects ...metav1.ObjectMeta) (last time.Time) {
	for _, object := range objects {
		if object.CreationTimestamp.After(last) {
			last = object.CreationTimestamp.Time
		}
		for _, write := range object.ManagedFields {
			if write.Subresource == "" && write.Time != nil && write.Time.After(last) {
				last = write.Time.Time
			}
		}
	}
	return last
}
