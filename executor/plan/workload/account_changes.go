package workload

// An account's Secret holds the password that the database has. So a new one is first staged beside
// it, then given to the database, and only then takes its place. A crash at any point loses neither.

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

// annotationChanges, on an account's Secret, counts the changes of its password.
const annotationChanges = "opslog.io/changes"

// recallAccount notes a statement that has run.
func (its *instanceSet) recallAccount(action *record.Action) {
	others := slices.DeleteFunc(slices.Clone(its.memory.Accounts), func(name string) bool { return name == action.Account })
	switch action.Change {
	case "":
		its.memory.Accounts = append(others, action.Account)
	case record.AccountDelete:
		its.memory.Accounts = others
	}
	its.noteChange(action.Account, action.Change)
}

// noteChange remembers a change until the account's Secret shows it. An empty one forgets.
func (its *instanceSet) noteChange(account string, change record.AccountChange) {
	if its.memory.AccountChanges[account] == change {
		return
	}
	changes := map[string]record.AccountChange{}
	maps.Copy(changes, its.memory.AccountChanges)
	if changes[account] = change; change == "" {
		delete(changes, account)
	}
	its.memory.AccountChanges = changes
}

// dueStatement returns the next that the database has to run, or nil.
func (its *instanceSet) dueStatement() (action *record.Action, why string) {
	if len(its.Instances) == 0 {
		return nil, ""
	}
	for _, a := range its.accounts() {
		secret, done := its.accountSecret(a), its.memory.AccountChanges[a.Name]
		action := &record.Action{Name: layout.ActionAccountProvision, Subject: its.Workload, Account: a.Name}
		switch {
		case a.Disabled:
			if secret != nil && a.statements.Delete != "" && its.inDatabase(a) {
				action.Change, action.Statement = record.AccountDelete, a.statements.Delete
				return action, "delete the account " + a.Name
			}
		case a.statements.Create != "" && !slices.Contains(its.memory.Accounts, a.Name):
			action.Statement = a.statements.Create
			return action, "create the account " + a.Name
		case staged(secret) && a.statements.Update != "" && done != record.AccountUpdate && !its.rereads(a, secret):
			action.Change, action.Statement = record.AccountUpdate, a.statements.Update
			return action, "change the password of the account " + a.Name
		}
	}
	return nil, ""
}

// inDatabase reports whether the database has an account, as far as the statements that have run tell.
func (its *instanceSet) inDatabase(a account) bool {
	if a.statements.Create != "" {
		return slices.Contains(its.memory.Accounts, a.Name)
	}
	return a.statements.Delete != "" && its.memory.AccountChanges[a.Name] != record.AccountDelete
}

func staged(secret *record.Object) bool {
	return secret != nil && secret.Annotations[record.AnnotationNewPassword] != ""
}

// unprovisioned returns what the database has yet to be told of an account, or nil.
func (its *instanceSet) unprovisioned() *record.Action {
	action, _ := its.dueStatement()
	return action
}

// provisionAccounts runs statements one at a time, once every member serves.
func (its *instanceSet) provisionAccounts() {
	if action, why := its.dueStatement(); action != nil && its.upToDate() && len(its.leaderless()) == 0 {
		its.call(its.Component.Actions().AccountProvision, *action, why)
	}
}

// followAccounts brings the accounts' Secrets in line with their sources, and with the statements that have run.
func (its *instanceSet) followAccounts() {
	for _, a := range its.accounts() {
		switch secret := its.accountSecret(a); {
		case a.Disabled:
			its.retireAccount(a, secret)
		case secret == nil:
		case staged(secret) && its.memory.AccountChanges[a.Name] == record.AccountUpdate:
			its.try(promotePassword(secret))
		default:
			its.noteChange(a.Name, "")
			its.followPassword(a, secret)
		}
	}
}

// rereads reports whether an account's source is to be read again. No statement runs meanwhile, since the staged password may change.
func (its *instanceSet) rereads(a account, secret *record.Object) bool {
	return a.SecretRef != nil && secret.Annotations[annotationRead] != its.p.readMark()
}

func (its *instanceSet) followPassword(a account, secret *record.Object) {
	if !its.rereads(a, secret) {
		return
	}
	wanted, _ := its.p.passwordSource(a) // accountResources has checked it.
	facts := wait.Facts{"account": a.Name}
	if wanted.IfChanged = record.PasswordStaged; a.statements.Update == "" {
		wanted.IfChanged, facts["manual"] = record.PasswordRefused, "true"
	}
	step := its.p.readAgain(secret, &record.Content{PasswordCopy: wanted}, "see whether the password of "+a.Name+" was changed")
	its.p.notice(its.tryWorded(step, its.p.sourceRefusal(wait.PasswordKept, wanted.From, facts))...)
}

func promotePassword(secret *record.Object) record.Step {
	changes, _ := strconv.Atoi(secret.Annotations[annotationChanges]) // At first there is none.
	annotations := draft.Fields{record.AnnotationNewPassword: nil, annotationChanges: strconv.Itoa(changes + 1)}
	patch := draft.Fields{"metadata": draft.Fields{"annotations": annotations}, "data": draft.Fields{record.KeyNewPassword: nil}}
	step := draft.Patch(record.VerbPatch, secret, patch, "the database has taken the new password")
	step.Content = &record.Content{PasswordCopy: &record.PasswordCopy{From: secret.Ref, Key: record.KeyNewPassword, MayBeEmpty: true}}
	return step
}

// retireAccount deletes the Secret of a disabled account, once neither the database nor a pod has a use for it.
func (its *instanceSet) retireAccount(a account, secret *record.Object) {
	switch {
	case secret == nil:
		its.recallAccount(&record.Action{Account: a.Name, Change: record.AccountDelete})
	case !its.inDatabase(a):
		if its.upToDate() {
			its.deleteAll([]*record.Object{secret}, "the account is disabled")
		}
	case a.statements.Delete == "":
		its.p.notice(wait.AccountKept.On(secret, time.Time{}, wait.Facts{"account": a.Name}))
	}
}

// passwordEditions returns how often each password in a pod's environment was changed. A container reads them only at its start.
func (its *instanceSet) passwordEditions() map[string]string {
	editions := map[string]string{}
	for _, e := range its.vars.Env {
		from := cmp.Or(e.ValueFrom, &corev1.EnvVarSource{}).SecretKeyRef
		if from == nil {
			continue
		}
		if o := its.d.View.Get(record.KindSecret, from.Name); o != nil && o.Annotations[annotationChanges] != "" {
			editions[from.Name] = o.Annotations[annotationChanges]
		}
	}
	return editions
}

// disabledInVars names the disabled accounts that the definition's vars ask for. No container can start once such a Secret is gone.
func (its *instanceSet) disabledInVars() (names []string) {
	for _, a := range its.Component.Spec.SystemAccounts {
		asksFor := func(v appsv1.EnvVar) bool {
			return v.ValueFrom != nil && v.ValueFrom.CredentialVarRef != nil && v.ValueFrom.CredentialVarRef.Name == a.Name
		}
		if a.Disabled && slices.ContainsFunc(its.Component.Def.Spec.Vars, asksFor) {
			names = append(names, a.Name)
		}
	}
	return names
}
