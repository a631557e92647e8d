package addons

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/test/sandbox/imagename"
)

// facts are by a key of several words, such as "create pod db-0 container db env PORT". One key is beneath another that it starts with.
type facts map[string]string

const (
	present = "present"
	gone    = "gone"
)

func compact(value any) string {
	text, _ := json.Marshal(value) // It came from JSON.
	return string(text)
}

// addFields adds a fact for each field that an object's JSON has, but for some.
func (f facts) addFields(key string, object any, but ...string) {
	var all map[string]json.RawMessage
	_ = recode(object, &all)
	for name, value := range all {
		if !slices.Contains(but, name) && string(value) != "{}" {
			f[key+" "+name] = string(value)
		}
	}
}

func (f facts) addAll(key string, values map[string]string) {
	for name, value := range values {
		f[key+" "+name] = value
	}
}

// topmost returns, in order, those of the keys that are beneath no other of them.
func topmost(keys []string) (top []string) {
	slices.Sort(keys)
	for _, key := range keys {
		if len(top) == 0 || !strings.HasPrefix(key, top[len(top)-1]+" ") {
			top = append(top, key)
		}
	}
	return top
}

// A reader turns a recording into facts.
type reader struct {
	recording
	// envs are by pod and container, as they were when a pod of that name was first seen.
	envs map[string]map[string]map[string]string
	pods map[string]*corev1.Pod // the latest of each name
	aliases
}

// facts returns all that there is after the first stage, and what each later one changed.
func (r recording) facts() facts {
	rd := reader{recording: r, envs: map[string]map[string]map[string]string{}, pods: map[string]*corev1.Pod{}, aliases: aliases{}}
	for name, uid := range r.ClusterUIDs {
		rd.aliases[string(uid)] = "<UID of " + name + ">"
		rd.aliases[base64.StdEncoding.EncodeToString([]byte(uid))] = "<UID of " + name + " in base64>"
	}
	all, before := facts{}, facts{}
	for _, st := range r.Stages {
		rd.learn(&st)
		all.addAll(st.Name, rd.apply(rd.replacements(&st)))
		now := rd.apply(rd.objects(&st))
		for key, value := range now {
			if old, had := before[key]; !had || old != value {
				all[st.Name+" "+key] = value
			}
		}
		for _, key := range topmost(slices.DeleteFunc(slices.Collect(maps.Keys(before)), func(key string) bool {
			_, still := now[key]
			return still
		})) {
			if st.Name != stageDelete || strings.HasPrefix(key, "claim ") {
				all[st.Name+" "+key] = gone
			}
		}
		all.addAll(st.Name, rd.apply(rd.calls(&st)))
		before = now
	}
	return all
}

// replacements names the pods that were made anew.
func (r reader) replacements(st *stage) facts {
	f := facts{}
	for _, pod := range st.Pods {
		if old := r.pods[pod.Name]; old != nil && old.UID != pod.UID {
			f["pod "+pod.Name+" replaced"] = present
		}
	}
	return f
}

func (r reader) objects(st *stage) facts {
	f := facts{}
	for _, claim := range st.Claims {
		if claim.DeletionTimestamp == nil {
			f["claim "+claim.Name] = present
			f.addFields("claim "+claim.Name, claim.Spec, "volumeName")
		}
	}
	// The rest is left to the garbage collector, which the sandbox does not have.
	if st.Name == stageDelete {
		return f
	}
	for i := range st.Pods {
		r.describePod(f, kubelet{st, &st.Pods[i], r.Definitions[st.Pods[i].Labels[apis.LabelDefinition]]})
	}
	for _, service := range st.Services {
		describeService(f, service, st.Pods)
	}
	for _, secret := range st.Secrets {
		if password, isAccount := secret.Data["password"]; isAccount {
			key := "secret " + secret.Name
			f[key] = present
			for name, value := range secret.Data {
				f[key+" key "+name] = string(value)
			}
			f[key+" shape"] = shape(string(password))
		}
	}
	return f
}

func shape(password string) string {
	var digits, letters int
	for _, r := range password {
		if unicode.IsDigit(r) {
			digits++
		} else if unicode.IsLetter(r) {
			letters++
		}
	}
	return fmt.Sprintf("%d letters, %d digits, %d symbols", letters, digits, len(password)-letters-digits)
}

func (r reader) describePod(f facts, k kubelet) {
	pod, key := k.pod, "pod "+k.pod.Name
	r.pods[pod.Name] = pod
	f[key] = present
	f.addAll(key+" label", pod.Labels)
	f.addAll(key+" annotation", pod.Annotations)
	f.addFields(key, pod.Spec, "initContainers", "containers", "volumes", "nodeName", "serviceAccount")
	describeRights(f, key+" right", k.Rights, serviceAccountOf(pod))
	describeRights(f, key+" right elsewhere", k.RightsElsewhere, serviceAccountOf(pod))

	containers := slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers)
	if r.envs[pod.Name] == nil {
		r.envs[pod.Name] = map[string]map[string]string{}
		for _, c := range containers {
			r.envs[pod.Name][c.Name] = k.environment(c)
		}
	}
	var order []string
	for i, c := range containers {
		if k.def.declares(c.Name) {
			order = append(order, c.Name)
		}
		key, env := key+" container "+c.Name, r.envs[pod.Name][c.Name]
		if f[key] = "main"; i < len(pod.Spec.InitContainers) {
			f[key] = "init"
		}
		f.addAll(key+" env", env)
		c.Image = imagename.Normalize(strings.TrimPrefix(c.Image, "docker.io/"))
		// KubeBlocks writes a zero where there is no limit or request, which means the same.
		c.Resources = *c.Resources.DeepCopy()
		for _, list := range []corev1.ResourceList{c.Resources.Limits, c.Resources.Requests} {
			maps.DeleteFunc(list, func(_ corev1.ResourceName, q resource.Quantity) bool { return q.IsZero() })
		}
		f.addFields(key, c, "name", "env", "envFrom", "command", "args", "volumeMounts")
		for n, word := range slices.Concat(c.Command, c.Args) {
			field := "command"
			if n >= len(c.Command) {
				field, n = "args", n-len(c.Command)
			}
			f[fmt.Sprint(key, " ", field, " ", n)] = expand(word, env)
		}
		k.describeMounts(f, key, c, env)
		if c.Name == apis.AgentContainer {
			describeActions(f, key, env)
		}
	}
	f[key+" order"] = strings.Join(order, ", ")
}

// describeActions reads what either sidecar is told to run.
func describeActions(f facts, key string, env map[string]string) {
	type action struct {
		Name string
		Exec *struct{ Command, Args []string }
		HTTP json.RawMessage
		GRPC json.RawMessage
	}
	var theirs []action
	byName := map[string]action{}
	_ = json.Unmarshal([]byte(env["KB_AGENT_ACTION"]), &theirs) // Each side has only its own.
	_ = json.Unmarshal([]byte(env[apis.AgentActionsEnv]), &byName)
	for _, a := range theirs {
		byName[a.Name] = a
	}
	for name, a := range byName {
		var request map[string]any
		if a.Exec != nil {
			f[key+" action "+name] = strings.Join(slices.Concat(a.Exec.Command, a.Exec.Args), "\n")
		} else if json.Unmarshal(append(a.HTTP, a.GRPC...), &request) == nil {
			f[key+" action "+name] = compact(request)
		}
	}
}

func describeRights(f facts, key string, rights map[string][]authorizationv1.ResourceRule, account string) {
	verbs := map[string][]string{}
	for _, rule := range rights[account] {
		if slices.ContainsFunc(rights[nobody], func(common authorizationv1.ResourceRule) bool { return compact(common) == compact(rule) }) {
			continue
		}
		for _, group := range rule.APIGroups {
			for _, resource := range rule.Resources {
				what := strings.TrimSuffix(resource+"."+group, ".")
				if len(rule.ResourceNames) > 0 {
					what += "=" + strings.Join(rule.ResourceNames, ",")
				}
				verbs[what] = append(verbs[what], rule.Verbs...)
			}
		}
	}
	for what, list := range verbs {
		for _, verb := range list {
			f[key+" "+verb+" "+what] = present
		}
	}
}

func describeService(f facts, service corev1.Service, pods []corev1.Pod) {
	key := "service " + service.Name
	f[key] = present
	f.addAll(key+" label", service.Labels)
	f.addAll(key+" annotation", service.Annotations)
	f.addFields(key, service.Spec, "selector", "ports", "clusterIPs", "healthCheckNodePort")
	for _, port := range service.Spec.Ports {
		target := port.TargetPort
		for _, pod := range selected(service, pods) {
			for _, c := range pod.Spec.Containers {
				if i := slices.IndexFunc(c.Ports, func(p corev1.ContainerPort) bool { return p.Name == target.StrVal }); i >= 0 && target.StrVal != "" {
					target = intstr.FromInt32(c.Ports[i].ContainerPort)
				}
			}
		}
		f[key+" port "+port.Name] = fmt.Sprintf("%s %d to %s, on nodes %d", port.Protocol, port.Port, &target, port.NodePort)
	}
	var names []string
	for _, pod := range selected(service, pods) {
		names = append(names, pod.Name)
	}
	f[key+" selects"] = strings.Join(names, ", ")
}

func selected(service corev1.Service, pods []corev1.Pod) []corev1.Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool {
		return len(service.Spec.Selector) == 0 || !labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(pod.Labels))
	})
}

// aboutNoPod are the actions for which KubeBlocks takes whichever pod it lists first, unless they have a selector.
var aboutNoPod = []string{"accountProvision", "dataDump", "postProvision", "preTerminate"}

// calls gives each its targets, and the whole environment of its command. A repeat does not count.
func (r reader) calls(st *stage) facts {
	f, targets := facts{}, map[string][]string{}
	for _, made := range st.Calls {
		pod, p := r.pods[made.Pod], made.Parameters
		if pod == nil {
			f["call "+made.Action+" on "+made.Pod] = "a pod that came and went"
			continue
		}
		workload := pod.Labels[apis.LabelInstance] + "-" + pod.Labels[apis.LabelComponent]
		key := "call " + made.Action + " " + cmp.Or(
			p["KB_JOIN_MEMBER_POD_NAME"], p["KB_LEAVE_MEMBER_POD_NAME"], p["KB_SWITCHOVER_CURRENT_NAME"], p["KB_TARGET_POD_NAME"],
			strings.TrimSuffix(workload+"/"+p["KB_ACCOUNT_NAME"], "/"))
		action, target := r.Definitions[pod.Labels[apis.LabelDefinition]].LifecycleActions[made.Action], pod.Name
		selector := cmp.Or(action.TargetPodSelector, action.Exec.TargetPodSelector)
		if selector == "Any" || selector == "" && slices.Contains(aboutNoPod, made.Action) {
			pod, target = cmp.Or(r.pods[workload+"-0"], pod), "any pod of "+workload
		}
		if selector == "Role" {
			pod, target = cmp.Or(r.pods[workload+"-0"], pod), "a pod of "+workload+" with the role "+made.Role
		}
		first := !slices.Contains(targets[key], target)
		if targets[key] = append(targets[key], target); first && slices.Min(targets[key]) == target {
			f.addAll(key+" env", r.envs[pod.Name][apis.AgentContainer])
			f.addAll(key+" env", p)
		}
	}
	for key, list := range targets {
		slices.Sort(list)
		f[key] = "on " + strings.Join(slices.Compact(list), ", ")
	}
	return f
}
