package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"text/template"

	sprig "github.com/go-task/slim-sprig/v3"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
)

const maxRedirects = 10

// actionClient uses no proxy, and follows no redirect to a server that the definition did not name.
var actionClient = &http.Client{
	Transport: &http.Transport{DisableKeepAlives: true},
	CheckRedirect: func(next *http.Request, via []*http.Request) error {
		if next.URL.Host != via[0].URL.Host || len(via) >= maxRedirects {
			return http.ErrUseLastResponse
		}
		return nil
	},
}

// send makes an action's request. The body of a 2xx answer is its output, and that of any other its complaint.
func send(ctx context.Context, action *appsv1.HTTPAction, env []string, stdout, stderr io.Writer) error {
	request, err := buildRequest(ctx, action, env)
	if err != nil {
		return err
	}
	response, err := actionClient.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err // The URL may hold a password.
	} else if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		_, _ = io.Copy(stderr, response.Body) // The status is what matters.
		return fmt.Errorf("the server answered %s", response.Status)
	}
	_, err = io.Copy(stdout, response.Body)
	return err
}

func buildRequest(ctx context.Context, action *appsv1.HTTPAction, env []string) (*http.Request, error) {
	variables := map[string]string{}
	for _, entry := range slices.Concat(os.Environ(), env) {
		name, value, _ := strings.Cut(entry, "=")
		variables[name] = value
	}
	body, err := render("the body", action.Body, variables)
	if err != nil {
		return nil, err
	}
	server := strings.ToLower(cmp.Or(action.Scheme, "http")) + "://" + net.JoinHostPort(cmp.Or(action.Host, "127.0.0.1"), action.Port)
	address := server + "/" + strings.TrimPrefix(action.Path, "/")
	request, err := http.NewRequestWithContext(ctx, action.Method, address, strings.NewReader(body))
	if err != nil {
		return nil, errors.New("its host, port, path or method is not valid")
	}
	for _, header := range action.Headers {
		value, err := render("the header "+header.Name, header.Value, variables)
		if err != nil {
			return nil, err
		}
		request.Header.Add(header.Name, value)
	}
	request.Host = cmp.Or(request.Header.Get("Host"), request.Host)
	return request, nil
}

func render(name, text string, variables map[string]string) (string, error) {
	parsed, err := template.New(name).Option("missingkey=error").Funcs(sprig.TxtFuncMap()).Parse(text)
	if err != nil {
		return "", err
	}
	var rendered strings.Builder
	err = parsed.Execute(&rendered, variables)
	return rendered.String(), err
}
