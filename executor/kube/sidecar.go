package kube

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/layout"
)

const (
	defaultActionTimeout = 30 * time.Second
	longestActionTimeout = 60 * time.Second
	// replyMargin lets a sidecar report its own timeout, which says more than ours.
	replyMargin = 2 * time.Second
	dialTimeout = 5 * time.Second
	maxReply    = 1 << 20
)

// sidecarClient goes straight to the pod: by no proxy, on no connection to an
// earlier owner of its address, and to nowhere that the pod redirects it.
func sidecarClient(dial func(context.Context, string, string) (net.Conn, error)) *http.Client {
	if dial == nil {
		dial = (&net.Dialer{Timeout: dialTimeout}).DialContext
	}
	return &http.Client{
		Transport:     &http.Transport{DisableKeepAlives: true, DialContext: dial},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

func (a *Actor) call(ctx context.Context, step record.Step) error {
	action := step.Action
	timeout := min(cmp.Or(time.Duration(action.TimeoutSeconds)*time.Second, defaultActionTimeout), longestActionTimeout)
	if timeout < 0 {
		timeout = longestActionTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout+replyMargin)
	defer cancel()
	given, err := a.filled(step, parameters(action))
	if err != nil {
		return err
	}
	if err := a.addAccount(ctx, step, given); err != nil {
		return err
	}
	body, err := json.Marshal(map[string]any{"action": action.Name, "parameters": given})
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+action.Address+"/v1.0/action", bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	if action.TokenSecret != "" {
		secret, err := a.secret(ctx, step, action.TokenSecret)
		if err != nil {
			return err
		}
		request.Header.Set("Authorization", "Bearer "+string(secret[apis.AgentTokenKey]))
		request.Header.Set(apis.AgentEpochHeader, strconv.FormatInt(action.Epoch.UnixMicro(), 10))
	}
	response, err := a.sidecars.Do(request)
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() != nil {
		return fmt.Errorf("the sidecar did not answer within %s", timeout)
	}
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var reply struct{ Error, Message string }
	err = json.NewDecoder(io.LimitReader(response.Body, maxReply)).Decode(&reply)
	if response.StatusCode != http.StatusOK && reply.Error == "" {
		return refusal{fmt.Errorf("the sidecar answered %s", response.Status)}
	}
	if err != nil {
		return fmt.Errorf("read the sidecar's answer: %w", err)
	}
	if reply.Error != "" {
		return refusal{errors.New(cmp.Or(reply.Message, reply.Error))}
	}
	return nil
}

func (a *Actor) secret(ctx context.Context, step record.Step, name string) (map[string][]byte, error) {
	var secret corev1.Secret
	if err := a.get(ctx, record.Ref{Kind: record.KindSecret, Namespace: step.Target.Namespace, Name: name}, &secret); err != nil {
		return nil, fmt.Errorf("read Secret %s: %w", name, err)
	}
	return secret.Data, nil
}

func (a *Actor) addAccount(ctx context.Context, step record.Step, parameters map[string]string) error {
	action := step.Action
	if action.Account == "" {
		return nil
	}
	secret, err := a.secret(ctx, step, apis.AccountSecretName(action.Subject, action.Account))
	if err != nil {
		return err
	}
	parameters["KB_ACCOUNT_NAME"], parameters["KB_ACCOUNT_PASSWORD"] = string(secret[corev1.BasicAuthUsernameKey]), string(secret[corev1.BasicAuthPasswordKey])
	return nil
}

func parameters(action *record.Action) map[string]string {
	all := map[string]string{}
	maps.Copy(all, action.Vars)
	pod := func(prefix, name string) {
		if name != "" {
			all[prefix+"_NAME"], all[prefix+"_FQDN"] = name, name+"."+action.Domain
		}
	}
	switch action.Name {
	case layout.ActionSwitchover:
		pod("KB_SWITCHOVER_CURRENT", action.Subject)
		pod("KB_SWITCHOVER_CANDIDATE", action.Candidate)
		all["KB_SWITCHOVER_ROLE"] = action.Role
	case layout.ActionMemberJoin:
		pod("KB_JOIN_MEMBER_POD", action.Subject)
	case layout.ActionMemberLeave:
		pod("KB_LEAVE_MEMBER_POD", action.Subject)
	case layout.ActionAccountProvision:
		all["KB_ACCOUNT_STATEMENT"] = action.Statement
	case layout.ActionShardAdd:
		all["KB_ADD_SHARD_NAME"] = action.Subject
	case layout.ActionShardRemove:
		all["KB_REMOVE_SHARD_NAME"] = action.Subject
	}
	return all
}
