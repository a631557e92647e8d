package kube

import (
	"context"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/layout"
)

// arguments returns the parameters of a call, with the values that the log does not hold.
func (a *Actor) arguments(ctx context.Context, step record.Step) (map[string]string, error) {
	given, err := a.filled(step, parameters(step.Action))
	if err != nil {
		return nil, err
	}
	if err := a.addKubeBlocksVars(ctx, step, given); err != nil {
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

func (a *Actor) addAccount(ctx context.Context, step record.Step, parameters map[string]string) error {
	action := step.Action
	if action.Account == "" {
		return nil
	}
	secret, err := a.secret(ctx, step, apis.AccountSecretName(action.Subject, action.Account))
	if err != nil {
		return err
	}
	parameters["KB_ACCOUNT_NAME"] = string(secret[corev1.BasicAuthUsernameKey])
	parameters["KB_ACCOUNT_PASSWORD"] = string(secret[corev1.BasicAuthPasswordKey])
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
