package auth

import (
	"context"
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/opslog/opslog/cmd/internal/client"
)

// WrongHost is the answer to a request that names a host other than loopback.
const WrongHost = "this API answers only as localhost or a loopback address; reach it through a port-forward"

// LoopbackHost reports whether a Host header names this machine. A web page can
// point its own name at loopback, but cannot make the browser send another.
func LoopbackHost(hostAndPort string) bool {
	host := (&url.URL{Host: hostAndPort}).Hostname()
	address, _ := netip.ParseAddr(host) // A name gives the zero address, which is not loopback.
	return strings.EqualFold(host, "localhost") || address.IsLoopback()
}

// public reports whether a path is served without a token: the probe, and the page's own files.
func public(path string) bool {
	return path == "/" || path == "/readyz" || strings.HasPrefix(path, "/page/")
}

// guard lets through the requests that may reach next. Each carries a User, unless it is from the server's own.
func (l *Listener) guard(next http.Handler) http.Handler {
	if l.reviewer == nil {
		return guardLoopback(next)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		user, err := &User{}, error(nil)
		switch secret := r.Header.Get(client.HeaderLogin); {
		case public(r.URL.Path):
		case secret != "":
			user, err = l.reviewer.authenticateLogin(r.Context(), secret)
		default:
			user, err = l.reviewer.authenticate(r.Context(), bearer(r))
		}
		switch {
		case errors.Is(err, ErrUnchecked):
			client.WriteError(w, http.StatusServiceUnavailable, err.Error())
		case err != nil:
			w.Header().Set("WWW-Authenticate", `Bearer realm="opslog"`)
			client.WriteError(w, http.StatusUnauthorized, err.Error())
		default:
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), userKey{}, user)))
		}
	})
}

func guardLoopback(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !LoopbackHost(r.Host) {
			client.WriteError(w, http.StatusForbidden, WrongHost)
			return
		}
		switch err := r.Context().Value(peerKey{}).(func() error)(); {
		case err == nil:
			next.ServeHTTP(w, r)
		// A supervisor may run as anyone. A User without rights is told no cause.
		case r.URL.Path == "/readyz":
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), userKey{}, &User{})))
		case errors.Is(err, ErrUnchecked):
			w.Header().Set("Connection", "close")
			client.WriteError(w, http.StatusServiceUnavailable, err.Error())
		default:
			client.WriteError(w, http.StatusForbidden, err.Error())
		}
	})
}

type userKey struct{}

// UserOf returns who made a request, or nil where there is no login.
func UserOf(ctx context.Context) *User {
	user, _ := ctx.Value(userKey{}).(*User)
	return user
}

func bearer(r *http.Request) string {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}
