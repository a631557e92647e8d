package kube

import (
	"context"
	"maps"

	corev1 "k8s.io/api/core/v1"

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
	return given, a.addAccount(ctx, step, given)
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
