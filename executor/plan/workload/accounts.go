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
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

const (
	labelAccount    = "apps.kubeblocks.io/system-account"
	longestPassword = 1024
)

// account is a definition's system account, with what the Cluster and a ShardingDefinition say of it.
type account struct {
	appsv1.ComponentSystemAccount
	// init says that the database makes it itself. It then has no statement to create it.
	init       bool
	statements appsv1.AccountStatement
	shared     bool
}

func (its *instanceSet) accounts() (all []account) {
	c := its.Component
	for _, defined := range c.Def.Spec.SystemAccounts {
		a := account{init: defined.InitAccount, statements: ptr.Deref(defined.Statement, appsv1.AccountStatement{})}
		if a.Name = defined.Name; a.init {
			a.statements.Create = ""
		}
		if c.Actions().AccountProvision == nil {
			a.statements.Update, a.statements.Delete = "", ""
		}
		for _, own := range c.Spec.SystemAccounts {
			if own.Name == a.Name {
				a.ComponentSystemAccount = own
			}
		}
		policy := *cmp.Or(a.PasswordConfig, defined.PasswordConfig, &defined.PasswordGenerationPolicy)
		policy.Length, policy.NumDigits = cmp.Or(policy.Length, 16), cmp.Or(policy.NumDigits, new(int32(4)))
		a.PasswordConfig = &policy
		if c.ShardingDef != nil {
			a.shared = slices.Contains(c.ShardingDef.Spec.SystemAccounts, appsv1.ShardingSystemAccount{Name: a.Name, Shared: true})
		}
		all = append(all, a)
	}
	return all
}

func (its *instanceSet) accountSecret(a account) *record.Object {
	return its.d.View.Get(record.KindSecret, apis.AccountSecretName(its.Workload, a.Name))
}

func (its *instanceSet) checkAccount(a account) error {
	owner := fmt.Sprintf("account %s of ComponentDefinition %s", a.Name, its.Component.Def.Name)
	policy := a.PasswordConfig
	special := int(*policy.NumDigits) + int(policy.NumSymbols)
	switch {
	case min(*policy.NumDigits, policy.NumSymbols) < 0 || special > int(policy.Length) || policy.Length > longestPassword:
		return fmt.Errorf("%s needs numDigits + numSymbols <= length <= %d", owner, longestPassword)
	case a.Disabled && a.init:
		return fmt.Errorf("%s is an initAccount, and cannot be disabled", owner)
	case a.statements.Create != "" && its.Component.Actions().AccountProvision == nil:
		return fmt.Errorf("%s has a statement, and no lifecycleActions.accountProvision runs it", owner)
	}
	return nil
}

// checkAccountNames finds an account that the Cluster or a ShardingDefinition speaks of, and the definition lacks.
func (its *instanceSet) checkAccountNames() error {
	c := its.Component
	var names []string
	for _, own := range c.Spec.SystemAccounts {
		if slices.Contains(names, own.Name) {
			return fmt.Errorf("systemAccounts names %.80q twice", own.Name)
		}
		names = append(names, own.Name)
	}
	for _, shared := range cmp.Or(c.ShardingDef, &appsv1.ShardingDefinition{}).Spec.SystemAccounts {
		if shared.Shared {
			names = append(names, shared.Name)
		}
	}
	for _, name := range names {
		if !slices.ContainsFunc(c.Def.Spec.SystemAccounts, func(a appsv1.SystemAccount) bool { return a.Name == name }) {
			return fmt.Errorf("systemAccounts names %.80q, which ComponentDefinition %s does not have", name, c.Def.Name)
		}
	}
	return nil
}

func (its *instanceSet) accountResources() (all []ownedResource, err error) {
	if err := its.checkAccountNames(); err != nil {
		return nil, err
	}
	for _, a := range its.accounts() {
		if err := its.checkAccount(a); err != nil {
			return nil, err
		}
		if a.Disabled {
			continue
		}
		r, err := its.accountResource(a)
		if err != nil {
			return nil, err
		}
		if all = append(all, r); a.shared && a.SecretRef == nil {
			all = append(all, its.sharedAccount(a))
		}
	}
	return all, nil
}

func (its *instanceSet) accountResource(a account) (ownedResource, error) {
	r := ownedResource{
		kind: record.KindSecret, name: apis.AccountSecretName(its.Workload, a.Name), account: a.Name,
		why:     "a password for the account " + a.Name,
		fields:  draft.Fields{"stringData": draft.Fields{corev1.BasicAuthUsernameKey: a.Name}},
		content: &record.Content{Generate: map[string]appsv1.PasswordGenerationPolicy{corev1.BasicAuthPasswordKey: *a.PasswordConfig}},
	}
	if a.SecretRef != nil {
		source, err := its.p.passwordSource(a)
		if err != nil {
			return r, err
		}
		r.content, r.annotations = &record.Content{PasswordCopy: source}, map[string]string{annotationRead: its.p.readMark()}
		r.refusal = its.p.sourceRefusal(wait.SourceUnusable, source.From, wait.Facts{"why": "the account " + a.Name + " cannot be set up"})
	}
	if its.accountSecret(a) != nil {
		return r, nil
	}
	// A source or a seed may have changed since the other shards were made, and they know only what they have.
	sameInAllShards := a.shared || a.SecretRef != nil || a.PasswordConfig.Seed != ""
	if origin := its.origin(a); origin != nil && sameInAllShards {
		r.content, r.annotations, r.refusal = passwordOf(origin), nil, nil
	} else if a.SecretRef == nil {
		awaitsFirst := a.shared && !its.firstShard()
		r.blocked = func() bool { return its.passwordLost(r) || awaitsFirst }
	}
	return r, nil
}

func (p *Planner) passwordSource(a account) (*record.PasswordCopy, error) {
	from, err := p.source("the secretRef of account "+a.Name, a.SecretRef.Namespace, a.SecretRef.Name)
	key := cmp.Or(a.SecretRef.Password, corev1.BasicAuthPasswordKey)
	return &record.PasswordCopy{From: from, Key: key, MayBeEmpty: a.statements.Create == ""}, err
}

func passwordOf(secret *record.Object) *record.Content {
	return &record.Content{PasswordCopy: &record.PasswordCopy{From: secret.Ref, Key: corev1.BasicAuthPasswordKey, MayBeEmpty: true}}
}

// origin returns a Secret that has the password of an account for this shard's sharding, or nil.
func (its *instanceSet) origin(a account) *record.Object {
	for _, shard := range its.p.of(its.Component) {
		if secret := shard.accountSecret(a); secret != nil {
			return secret
		}
	}
	if a.shared && a.SecretRef == nil {
		return its.d.View.Get(record.KindSecret, its.sharedAccountName(a))
	}
	return nil
}

func (its *instanceSet) firstShard() bool {
	shards := its.Component.InstanceSets
	i := slices.IndexFunc(shards, func(shard *layout.InstanceSet) bool { return !shard.Surplus })
	return i < 0 || shards[i] == its.InstanceSet
}

func (its *instanceSet) sharedAccountName(a account) string {
	return apis.WorkloadName(its.p.l.Cluster.Name, its.Component.Name) + "-" + strings.ToLower(strings.ReplaceAll(a.Name, "_", "-"))
}

// sharedAccount is for clients, who do not know the shards' names. Those have their own copies, which stay with their data.
func (its *instanceSet) sharedAccount(a account) ownedResource {
	own := its.accountSecret(a)
	r := ownedResource{
		kind: record.KindSecret, name: its.sharedAccountName(a), why: "the password of " + a.Name + " in all shards", shared: true,
		fields:  draft.Fields{"stringData": draft.Fields{corev1.BasicAuthUsernameKey: a.Name}},
		blocked: func() bool { return own == nil },
	}
	if own != nil {
		r.content = passwordOf(own)
	}
	return r
}

// passwordLost reports whether the database may know another password for an account than one made now.
func (its *instanceSet) passwordLost(r ownedResource) bool {
	lost := func(evidence *record.Object, since time.Time, claim string) bool {
		missing := strings.Join(its.missingSecrets(), " ")
		facts := wait.Facts{"account": r.account, "claim": claim, "cluster": its.p.l.Cluster.Name, "missing": missing}
		its.wait(wait.AccountLost.On(evidence, since, facts))
		return true
	}
	// It was disabled, so the database has no such account.
	if its.memory.AccountChanges[r.account] == record.AccountDelete {
		return false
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

// missingSecrets names those of the accounts whose passwords would be made anew.
func (its *instanceSet) missingSecrets() (names []string) {
	for _, r := range its.resources {
		if r.account != "" && r.content.Generate != nil && its.outdated(r) {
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
