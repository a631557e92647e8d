package workload

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

const (
	labelAccount    = "apps.kubeblocks.io/system-account"
	longestPassword = 1024
)

func (its *instanceSet) accountResources() (all []ownedResource, err error) {
	for _, account := range its.Component.Def.Spec.SystemAccounts {
		policy := *cmp.Or(account.PasswordConfig, &account.PasswordGenerationPolicy)
		policy.Length, policy.NumDigits = cmp.Or(policy.Length, 16), cmp.Or(policy.NumDigits, new(int32(4)))
		owner := fmt.Sprintf("account %s of ComponentDefinition %s", account.Name, its.Component.Def.Name)
		special := int(*policy.NumDigits) + int(policy.NumSymbols)
		switch {
		case min(*policy.NumDigits, policy.NumSymbols) < 0 || special > int(policy.Length) || policy.Length > longestPassword:
			return nil, fmt.Errorf("%s needs numDigits + numSymbols <= length <= %d", owner, longestPassword)
		case statement(account) != "" && its.Component.Actions().AccountProvision == nil:
			return nil, fmt.Errorf("%s has a statement, and no lifecycleActions.accountProvision runs it", owner)
		}
		all = append(all, ownedResource{
			kind: record.KindSecret, name: apis.AccountSecretName(its.Workload, account.Name), account: account.Name,
			why:     "a password for the account " + account.Name,
			fields:  draft.Fields{"stringData": draft.Fields{corev1.BasicAuthUsernameKey: account.Name}},
			content: &record.Content{Generate: map[string]appsv1.PasswordGenerationPolicy{corev1.BasicAuthPasswordKey: policy}},
		})
	}
	return all, nil
}

// statement returns what creates an account that the database does not make itself.
func statement(account appsv1.SystemAccount) string {
	if account.InitAccount || account.Statement == nil {
		return ""
	}
	return account.Statement.Create
}

// passwordLost reports whether the database may know another password for an account than one made now.
func (its *instanceSet) passwordLost(r ownedResource) bool {
	lost := func(evidence *record.Object, since time.Time, claim string) bool {
		missing := strings.Join(its.missingSecrets(), " ")
		facts := wait.Facts{"account": r.account, "claim": claim, "cluster": its.p.l.Cluster.Name, "missing": missing}
		its.wait(wait.AccountLost.On(evidence, since, facts))
		return true
	}
	if deletion := its.d.View.Deletion(r.kind, r.name); deletion != nil && len(its.Claims) > 0 {
		return lost(deletion, deletion.Seen, "")
	}
	if !its.memory.Unvetted {
		return false
	}
	claim := its.memory.UnlabelledClaim
	if len(its.Claims) > 0 {
		claim = its.Claims[0].Name
	}
	if claim != "" {
		return lost(its.p.l.Object, time.Time{}, claim)
	}
	return true // Until vetClaims has its answers.
}

// missingSecrets names those of the accounts.
func (its *instanceSet) missingSecrets() (names []string) {
	for _, r := range its.resources {
		if r.account != "" && its.outdated(r) {
			names = append(names, r.name)
		}
	}
	return names
}

// vettedPods is how many pods' claims are looked for. A restored database has its first ones.
const vettedPods = 5

// vetClaims finds out whether a component that we have not run before has data already.
// It reads the claims, since one that was restored by hand has no labels and is in no view.
func (its *instanceSet) vetClaims() {
	m := &its.memory
	m.Unvetted = m.Unvetted && len(its.missingSecrets()) > 0
	if !m.Unvetted {
		m.UnlabelledClaim = ""
	}
	if !m.Unvetted || len(its.Claims) > 0 || m.UnlabelledClaim != "" {
		return
	}
	const why = "confirm that there is no data, before a password is made"
	var reads []record.Step
	for _, instance := range its.Instances[:min(len(its.Instances), vettedPods)] {
		for _, volume := range its.volumesOf(instance.Name) {
			target := its.d.Ref(record.KindClaim, its.ClaimName(volume, instance.Name))
			reads = append(reads, record.Step{Verb: record.VerbRead, Target: target, Why: why})
		}
	}
	for _, r := range its.d.View.Results {
		asked := slices.ContainsFunc(reads, func(read record.Step) bool { return read.Target == r.Step.Target })
		if asked && r.Outcome != nil && r.Outcome.Object != nil && !r.Outcome.Object.Gone {
			m.UnlabelledClaim = r.Step.Target.Name
			return
		}
	}
	confirmed, waits := its.d.Confirm(reads)
	its.wait(waits...)
	m.Unvetted = !confirmed
}

// unprovisioned returns the first account that the database has yet to be told of, or nil.
func (its *instanceSet) unprovisioned() *appsv1.SystemAccount {
	for _, account := range its.Component.Def.Spec.SystemAccounts {
		if len(its.Instances) > 0 && statement(account) != "" && !slices.Contains(its.memory.Accounts, account.Name) {
			return &account
		}
	}
	return nil
}

// provisionAccounts creates accounts one at a time, once every member serves.
func (its *instanceSet) provisionAccounts() {
	if account := its.unprovisioned(); account != nil && its.upToDate() && len(its.leaderless()) == 0 {
		action := record.Action{Name: layout.ActionAccountProvision, Subject: its.Workload}
		action.Account, action.Statement = account.Name, statement(*account)
		its.call(its.Component.Actions().AccountProvision, action, "create the account "+account.Name)
	}
}
