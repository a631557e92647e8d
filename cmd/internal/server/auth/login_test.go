package auth

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/rest"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/opslog/opslog/cmd/internal/client"
)

const annsSecret = "secret"

var loginService = types.NamespacedName{Namespace: "opslog", Name: "opslog"}

// withLogin returns a reviewer whose API server holds one login, and a policy that refuses false ones or does not.
func withLogin(t *testing.T, loginAge, policyAge time.Duration, enforced bool) (*reviewer, *httptest.Server) {
	ago := func(age time.Duration) metav1.Time { return metav1.NewTime(time.Now().Add(-age)) }
	login := client.LoginEvent(loginService, annsSecret, authenticationv1.UserInfo{Username: "ann"})
	login.CreationTimestamp = ago(loginAge)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		var answer any = map[string]any{"metadata": metav1.ObjectMeta{CreationTimestamp: ago(policyAge)}}
		switch {
		case r.Method == http.MethodPost && enforced:
			refusal := apierrors.NewBadRequest(client.FalseLogin).Status()
			refusal.APIVersion, refusal.Kind = "v1", "Status"
			w.WriteHeader(http.StatusBadRequest)
			answer = refusal
		case strings.HasSuffix(r.URL.Path, "/events/"+login.Name):
			answer = login
		case strings.Contains(r.URL.Path, "/events/"):
			w.WriteHeader(http.StatusNotFound)
		}
		_ = json.NewEncoder(w).Encode(answer)
	}))
	t.Cleanup(server.Close)
	r, err := newReviewer(&rest.Config{Host: server.URL}, Options{LoginService: loginService.String(), LoginLifetime: defaultLoginLifetime})
	if err != nil {
		t.Fatal(err)
	}
	return r, server
}

func TestWhichLoginsAreTrusted(t *testing.T) {
	namesake := ""
	for i, name := 0, client.LoginName(loginService, annsSecret); client.LoginName(loginService, namesake) != name; i++ {
		namesake = strconv.Itoa(i)
	}
	for name, c := range map[string]struct {
		secret              string
		loginAge, policyAge time.Duration
		enforced            bool
		want                error
	}{
		"a good one":                      {annsSecret, time.Minute, time.Hour, true, nil},
		"an unknown secret":               {"other", time.Minute, time.Hour, true, errUnknownLogin},
		"another secret of the same name": {namesake, time.Minute, time.Hour, true, errUnknownLogin},
		"an expired one":                  {annsSecret, defaultLoginLifetime, time.Hour, true, errExpiredLogin},
		"one from before the policy":      {annsSecret, time.Minute, time.Second, true, errEarlyLogin},
		"one from just after the policy":  {annsSecret, time.Minute, time.Minute + time.Second, true, errEarlyLogin},
		"under a policy that is off":      {annsSecret, time.Minute, time.Hour, false, ErrUnchecked},
	} {
		r, _ := withLogin(t, c.loginAge, c.policyAge, c.enforced)
		if user, err := r.authenticateLogin(t.Context(), c.secret); !errors.Is(err, c.want) || (err == nil && user.Name() != "ann") {
			t.Errorf("%s: got %v and %v, want %v", name, user, err, c.want)
		}
	}
}

func TestALoginIsReadOnceInItsLifetime(t *testing.T) {
	r, server := withLogin(t, 0, time.Hour, true)
	clock := clocktesting.NewFakeClock(time.Now())
	r.users = utilcache.NewLRUExpireCacheWithClock(maxUsers, clock)
	if _, err := r.authenticateLogin(t.Context(), annsSecret); err != nil {
		t.Fatal(err)
	}
	server.Close()
	clock.Step(defaultLoginLifetime / 2)
	if _, err := r.authenticateLogin(t.Context(), annsSecret); err != nil {
		t.Errorf("halfway: %v", err)
	}
	clock.Step(defaultLoginLifetime / 2)
	if _, err := r.authenticateLogin(t.Context(), annsSecret); err == nil {
		t.Error("the login has outlived its time")
	}
}
