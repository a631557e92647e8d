package workload

import (
	"strings"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
)

const tokenLength = 43 // letters, for over 240 bits

func randomSecret(name, why string, keys ...string) ownedResource {
	content := &record.Content{Generate: map[string]appsv1.PasswordGenerationPolicy{}}
	for _, key := range keys {
		content.Generate[key] = appsv1.PasswordGenerationPolicy{Length: tokenLength}
	}
	return ownedResource{kind: record.KindSecret, name: name, why: why, fields: draft.Fields{}, content: content}
}

// keyless reports whether a pod has a sidecar that was made without a key. It keeps it until it is replaced.
func keyless(pod *record.Pod) bool { return pod.AgentPort != 0 && !pod.AgentKeyed }

// ensureKey makes the Secret that only one pod's sidecar mounts, and reports whether
// the pod can use it. Like a claim it outlives the pod, so a roll does not write it.
func (its *instanceSet) ensureKey(pod string) bool {
	name, before := apis.AgentKeyName(pod), len(its.waits)
	if its.agent != nil && its.d.View.Get(record.KindSecret, name) == nil {
		its.try(its.resourceStep(randomSecret(name, "a key for the sidecar of "+pod, apis.AgentPrivateKey, apis.AgentTokenKey), nil))
	}
	return len(its.waits) == before
}

// wantsKey reports whether o is the key of a pod that exists, or may have to be made again.
func (its *instanceSet) wantsKey(o *record.Object) bool {
	pod, isKey := strings.CutSuffix(o.Name, apis.AgentKeyName(""))
	state := its.memory.Members[pod]
	yetToLeave := state != "" && state != record.StandingLeft
	inUse := its.Wants(pod) || its.Pod(pod) != nil || yetToLeave
	return isKey && o.Kind == record.KindSecret && its.agent != nil && inUse
}
