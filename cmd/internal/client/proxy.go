package client

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"strings"
	"sync"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	authenticationclient "k8s.io/client-go/kubernetes/typed/authentication/v1"
	eventsclient "k8s.io/client-go/kubernetes/typed/events/v1"
	"k8s.io/client-go/rest"
)

const (
	maxErrorBytes = 1 << 20
	// loginDraws is how many secrets are tried for a free name. With half of the names taken, all fail once in 65,536 times.
	loginDraws = 16
)

// Through returns a client that reaches a release by the API server's proxy, and logs in as the kubeconfig's user.
// The API server takes that user's credentials off each request before it passes it on.
func Through(config *rest.Config, release Release, timeout time.Duration) (*Client, error) {
	if release.NoLogin != "" {
		return nil, fmt.Errorf("%s cannot be reached through the kubeconfig: %s; "+
			"forward its port 7070, and give --server https://localhost:7070, --server-ca and OPSLOG_TOKEN", release.URL(), release.NoLogin)
	}
	kube, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	service := release.Service
	p := &proxy{service: service, transport: kube.Transport}
	if p.transport == nil {
		p.transport = http.DefaultTransport
	}
	p.target = server.JoinPath("api/v1/namespaces", service.Namespace, "services", "https:"+service.Name+":https", "proxy")
	if p.users, err = authenticationclient.NewForConfigAndClient(config, kube); err != nil {
		return nil, err
	}
	if p.events, err = eventsclient.NewForConfigAndClient(config, kube); err != nil {
		return nil, err
	}
	base, err := url.Parse(release.URL())
	return &Client{base: base, http: &http.Client{Transport: p, Timeout: timeout}}, err
}

// A proxy is the transport to a release. It returns only the engine's own answers, and words any other as an error.
type proxy struct {
	service   types.NamespacedName
	target    *url.URL
	transport http.RoundTripper
	users     authenticationclient.SelfSubjectReviewsGetter
	events    eventsclient.EventsGetter

	mu     sync.Mutex
	secret string
}

// A proxyError says all that there is to say, so a caller adds no advice.
type proxyError struct{ error }

func (e proxyError) Unwrap() error { return e.error }

var errLoginRefused = errors.New("the login was refused")

func (p *proxy) RoundTrip(r *http.Request) (*http.Response, error) {
	var body []byte
	if r.Body != nil {
		defer r.Body.Close()
		var err error
		if body, err = io.ReadAll(r.Body); err != nil {
			return nil, err
		}
	}
	response, err := p.try(r, body)
	// A login expires, and so may the token of an exec plugin.
	if errors.Is(err, errLoginRefused) {
		response, err = p.try(r, body)
	}
	if err != nil {
		return nil, proxyError{err}
	}
	return response, nil
}

func (p *proxy) try(r *http.Request, body []byte) (*http.Response, error) {
	// The request will carry the user's credentials, and may come from a browser. So it keeps no header, and stays in the API.
	route, inAPI := strings.CutPrefix(path.Clean(r.URL.Path), "/"+p.service.Name+"/api/v1/")
	if !inAPI {
		return nil, fmt.Errorf("%s is not in the engine's API", r.URL.Path)
	}
	target := *p.target
	target.Path, target.RawPath, target.RawQuery = path.Join("/", target.Path, "api/v1", route), "", r.URL.RawQuery
	request, err := http.NewRequestWithContext(r.Context(), r.Method, target.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	secret, err := p.login(r.Context())
	if err != nil {
		return nil, err
	}
	request.Header.Set(HeaderLogin, secret)
	response, err := p.transport.RoundTrip(request)
	if err != nil {
		return nil, p.explain(err)
	}
	if response.StatusCode == http.StatusOK {
		return response, nil
	}
	if err := p.checkFailure(response); err != nil {
		if errors.Is(err, errLoginRefused) {
			p.forget(secret)
		}
		return nil, err
	}
	return response, nil
}

// checkFailure returns nil for an error of the engine's API, which it leaves to be read.
func (p *proxy) checkFailure(response *http.Response) error {
	text, err := io.ReadAll(io.LimitReader(response.Body, maxErrorBytes))
	if err := errors.Join(err, response.Body.Close()); err != nil {
		return p.explain(err)
	}
	response.Body = io.NopCloser(bytes.NewReader(text))
	var own Error
	var status metav1.Status
	switch {
	case json.Unmarshal(text, &status) == nil && status.Kind == "Status":
		return p.explain(&apierrors.StatusError{ErrStatus: status})
	case json.Unmarshal(text, &own) != nil || own.Message == "" || response.StatusCode < http.StatusBadRequest:
		return p.explain(errors.New(response.Status))
	case response.StatusCode == http.StatusUnauthorized:
		return fmt.Errorf("%w by %s%s: %s", errLoginRefused, ReleaseScheme, p.service, own.Message)
	}
	return nil
}

// explain words a failure on the way to the engine.
func (p *proxy) explain(err error) error {
	switch {
	case apierrors.IsUnauthorized(err):
		return fmt.Errorf("%w: the API server at %s does not accept your credentials", errLoginRefused, p.target.Host)
	// What an authenticator says of a user can change between two requests.
	case strings.Contains(err.Error(), FalseLogin):
		return fmt.Errorf("%w: %w", errLoginRefused, err)
	case apierrors.IsForbidden(err):
		return fmt.Errorf("you cannot log in to %s%s, which admits those in the chart's login.groups: %w", ReleaseScheme, p.service, err)
	case apierrors.IsServiceUnavailable(err), apierrors.IsNotFound(err):
		return fmt.Errorf("%w: %s%s is installed, but it is down or the API server cannot reach it (%w); "+
			"see kubectl get pods -n %s", ErrUnreachable, ReleaseScheme, p.service, err, p.service.Namespace)
	}
	return fmt.Errorf("%w through the API server at %s (%w)", ErrUnreachable, p.target.Host, err)
}

// login returns the secret that stands for the user, and makes one if there is none.
func (p *proxy) login(ctx context.Context) (string, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.secret != "" {
		return p.secret, nil
	}
	self, err := p.users.SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil {
		return "", p.explain(err)
	}
	for range loginDraws {
		secret := rand.Text()
		event := LoginEvent(p.service, secret, self.Status.UserInfo)
		switch _, err := p.events.Events(event.Namespace).Create(ctx, event, metav1.CreateOptions{}); {
		case err == nil:
			p.secret = secret
			return secret, nil
		case !apierrors.IsAlreadyExists(err):
			return "", p.explain(err)
		}
	}
	return "", fmt.Errorf("you cannot log in to %s%s, because the names for logins are used up; "+
		"the Events opslog-login-* in namespace %s show by whom", ReleaseScheme, p.service, p.service.Namespace)
}

// forget drops a secret, unless another request has replaced it already.
func (p *proxy) forget(secret string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.secret == secret {
		p.secret = ""
	}
}
