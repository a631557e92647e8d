package kube

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/convert/summary"
	"github.com/opslog/opslog/events/podkey"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/layout"
)

const (
	// replyMargin lets a sidecar report its own timeout, which says more than ours.
	replyMargin = 2 * time.Second
	dialTimeout = 5 * time.Second
	maxReply    = 1 << 20
)

type dialer = func(ctx context.Context, network, address string) (net.Conn, error)

// sidecarClient goes straight to the pod: by no proxy, on no connection to an
// earlier owner of its address, and to nowhere that the pod redirects it.
func sidecarClient(dial dialer, pin *tls.Config) *http.Client {
	if dial == nil {
		dial = (&net.Dialer{Timeout: dialTimeout}).DialContext
	}
	return &http.Client{
		Transport:     &http.Transport{DisableKeepAlives: true, DialContext: dial, TLSClientConfig: pin},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

func (a *Actor) call(ctx context.Context, step record.Step) error {
	action := step.Action
	timeout := apis.ActionTimeout(action.TimeoutSeconds)
	request, pin, err := a.actionRequest(ctx, step)
	if err != nil {
		return err
	}
	bounded, cancel := context.WithTimeout(ctx, timeout+replyMargin)
	defer cancel()
	response, err := sidecarClient(a.dial, pin).Do(request.WithContext(bounded))
	if errors.Is(err, context.DeadlineExceeded) && bounded.Err() != nil {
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
	switch {
	case reply.Error == "":
		return nil
	case reply.Error == apis.AgentInProgress && action.NonBlocking:
		return errInProgress
	case reply.Error == "notImplemented" && action.NonBlocking:
		// The pod has the sidecar of an earlier release, whose calls all block.
		blocking := *action
		blocking.NonBlocking, step.Action = false, &blocking
		return a.call(ctx, step)
	}
	return refusal{errors.New(cmp.Or(reply.Message, reply.Error))}
}

var errInProgress = errors.New("the action is still running")

// actionRequest returns a call, and for a pod with a key the only server that it may go to.
// The pod's own spec chooses the protocol: nothing that a server says makes it fall back.
func (a *Actor) actionRequest(ctx context.Context, step record.Step) (*http.Request, *tls.Config, error) {
	action := step.Action
	given, err := a.arguments(ctx, step)
	if err != nil {
		return nil, nil, err
	}
	var secret map[string][]byte
	if action.TokenSecret != "" {
		if secret, err = a.secret(ctx, step, action.TokenSecret); err != nil {
			return nil, nil, err
		}
	}
	pod, err := a.host(ctx, step)
	if err != nil {
		return nil, nil, err
	}
	scheme := "http"
	var pin *tls.Config
	if summary.AgentKeyed(pod) {
		key, err := podkey.New(secret[apis.AgentPrivateKey])
		if err != nil {
			return nil, nil, refusal{fmt.Errorf("read %s in Secret %s: %w", apis.AgentPrivateKey, apis.AgentKeyName(pod.Name), err)}
		}
		scheme, pin = "https", key.ClientTLS()
		// The definition may have gained a var since the pod was made.
		vars := declaredVars(pod)
		maps.DeleteFunc(given, func(name, _ string) bool { return !apis.ActionTakes(action.Name, vars, name) })
	} else if action.TokenSecret != "" {
		maps.DeleteFunc(given, func(name, _ string) bool { return apis.LoadsCode(name) })
	}
	asked := map[string]any{"action": action.Name, "parameters": given}
	if action.NonBlocking {
		asked["nonBlocking"] = true
	}
	body, err := json.Marshal(asked)
	if err != nil {
		return nil, nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, scheme+"://"+action.Address+"/v1.0/action", bytes.NewReader(body))
	if err != nil {
		return nil, nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if action.TokenSecret != "" {
		request.Header.Set("Authorization", "Bearer "+string(secret[apis.AgentTokenKey]))
		request.Header.Set(apis.AgentEpochHeader, strconv.FormatInt(action.Epoch.UnixMicro(), 10))
	}
	return request, pin, nil
}

// host reads the pod that a step calls, and makes sure that the address is still
// its own. No error is a refusal: the call is planned again from a newer view.
func (a *Actor) host(ctx context.Context, step record.Step) (*corev1.Pod, error) {
	var pod corev1.Pod
	if err := a.get(ctx, step.Target, &pod); err != nil {
		return nil, errors.New("confirm the pod's address: " + err.Error())
	}
	ip, _, _ := net.SplitHostPort(step.Action.Address)
	ending := pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
	if string(pod.UID) != step.UID || ending || !net.ParseIP(ip).Equal(net.ParseIP(pod.Status.PodIP)) {
		return nil, fmt.Errorf("the pod no longer runs at %s", ip)
	}
	return &pod, nil
}

// declaredVars names the vars that a pod's sidecar was told to take.
func declaredVars(pod *corev1.Pod) []string {
	for _, c := range pod.Spec.Containers {
		i := slices.IndexFunc(c.Env, func(e corev1.EnvVar) bool { return e.Name == apis.AgentVarsEnv })
		if i >= 0 && c.Name == apis.AgentContainer {
			return strings.Split(c.Env[i].Value, ",")
		}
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

// arguments returns the parameters of a call, with the values that the log does not hold.
func (a *Actor) arguments(ctx context.Context, step record.Step) (map[string]string, error) {
	given, err := a.filled(step, parameters(step.Action))
	if err != nil {
		return nil, err
	}
	if err := a.addKubeBlocksVars(ctx, step, given); err != nil {
		return nil, err
	}
	if err := a.addClusterParameters(ctx, step, given); err != nil {
		return nil, err
	}
	return given, a.addAccount(ctx, step, given)
}

// addKubeBlocksVars leaves out a var that KubeBlocks has no value for. The pod's own copy then holds.
func (a *Actor) addKubeBlocksVars(ctx context.Context, step record.Step, parameters map[string]string) error {
	name := step.Action.StockConfigMap
	if name == "" {
		return nil
	}
	var resolved corev1.ConfigMap
	err := a.get(ctx, record.Ref{Kind: record.KindConfigMap, Namespace: step.Target.Namespace, Name: name}, &resolved)
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("read the definition's vars in ConfigMap %s: %w", name, err)
	}
	for _, key := range step.Action.StockVars {
		if value, found := resolved.Data[key]; found {
			parameters[key] = value
		}
	}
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
