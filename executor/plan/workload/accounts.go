package workload

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/diagnose"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

const (
	labelAccount    = "apps.kubeblocks.io/system-account"
	longestPassword = 1024
)

func (c *component) accountSupplies() (all []supply, err error) {
	for _, account := range c.Group.Def.Spec.SystemAccounts {
		policy := account.PasswordGenerationPolicy
		policy.Length, policy.NumDigits = cmp.Or(policy.Length, 16), cmp.Or(policy.NumDigits, ptr.To[int32](4))
		owner := fmt.Sprintf("account %s of ComponentDefinition %s", account.Name, c.Group.Def.Name)
		switch {
		case policy.Seed != "":
			return nil, refuse(owner, use{"passwordGenerationPolicy.seed", true})
		case min(*policy.NumDigits, policy.NumSymbols) < 0 || int(*policy.NumDigits)+int(policy.NumSymbols) > int(policy.Length) || policy.Length > longestPassword:
			return nil, fmt.Errorf("%s needs numDigits + numSymbols <= length <= %d", owner, longestPassword)
		case statement(account) != "" && c.Group.Actions().AccountProvision == nil:
			return nil, fmt.Errorf("%s has a statement, and no lifecycleActions.accountProvision runs it", owner)
		}
		all = append(all, supply{
			kind: record.KindSecret, name: apis.AccountSecretName(c.Workload, account.Name), account: account.Name,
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
func (c *component) passwordLost(s supply) bool {
	lost := func(evidence *record.Object, since time.Time, detail string) bool {
		next := fmt.Sprintf("continues once these Secrets are restored, with the labels %s=%s and %s=%s: %s",
			apis.LabelManagedBy, apis.ManagedBy, apis.LabelInstance, c.p.l.Cluster.Name, strings.Join(c.missingSecrets(), " "))
		c.wait(diagnose.About(evidence, record.ReasonSpecMismatch, since, detail, next))
		return true
	}
	if deletion := c.d.View.Deletion(s.kind, s.name); deletion != nil && len(c.Claims) > 0 {
		return lost(deletion, deletion.Seen, fmt.Sprintf("the Secret of the account %s was deleted, and the database still has that password", s.account))
	}
	if !c.memory.Unvetted {
		return false
	}
	claim := c.memory.UnlabelledClaim
	if len(c.Claims) > 0 {
		claim = c.Claims[0].Name
	}
	if claim != "" {
		return lost(c.p.l.Object, time.Time{}, fmt.Sprintf("the account %s has no Secret, and the data on the claim %s may have a password already", s.account, claim))
	}
	return true // Until vetClaims has its answers.
}

// missingSecrets names those of the accounts.
func (c *component) missingSecrets() (names []string) {
	for _, s := range c.supplies {
		if s.account != "" && c.outdated(s) {
			names = append(names, s.name)
		}
	}
	return names
}

// vettedPods is how many pods' claims are looked for. A restored database has its first ones.
const vettedPods = 5

// vetClaims finds out whether a component that we have not run before has data already.
// It reads the claims, since one that was restored by hand has no labels and is in no view.
func (c *component) vetClaims() {
	m := &c.memory
	m.Unvetted = m.Unvetted && len(c.missingSecrets()) > 0
	if !m.Unvetted {
		m.UnlabelledClaim = ""
	}
	if !m.Unvetted || len(c.Claims) > 0 || m.UnlabelledClaim != "" {
		return
	}
	var reads []record.Step
	for _, instance := range c.Instances[:min(len(c.Instances), vettedPods)] {
		for _, volume := range c.volumesOf(instance.Name) {
			target := c.d.Ref(record.KindClaim, apis.ClaimName(volume, instance.Name))
			reads = append(reads, record.Step{Verb: record.VerbRead, Target: target, Why: "confirm that there is no data, before a password is made"})
		}
	}
	for _, r := range c.d.View.Results {
		asked := slices.ContainsFunc(reads, func(read record.Step) bool { return read.Target == r.Step.Target })
		if asked && r.Outcome != nil && r.Outcome.Object != nil && !r.Outcome.Object.Gone {
			m.UnlabelledClaim = r.Step.Target.Name
			return
		}
	}
	if m.Unvetted = !c.d.AllSucceeded(reads); m.Unvetted {
		c.wait(c.d.TryTogether(reads)...)
	}
}

// unprovisioned returns the first account that the database has yet to be told of, or nil.
func (c *component) unprovisioned() *appsv1.SystemAccount {
	for _, account := range c.Group.Def.Spec.SystemAccounts {
		if len(c.Instances) > 0 && statement(account) != "" && !slices.Contains(c.memory.Accounts, account.Name) {
			return &account
		}
	}
	return nil
}

// provisionAccounts creates accounts one at a time, once every member serves.
func (c *component) provisionAccounts() {
	if account := c.unprovisioned(); account != nil && c.upToDate() && len(c.leaderless()) == 0 {
		action := record.Action{Name: layout.ActionAccountProvision, Subject: c.Workload, Account: account.Name, Statement: statement(*account)}
		c.call(c.Group.Actions().AccountProvision, action, "create the account "+account.Name)
	}
}
