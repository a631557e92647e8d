package addons

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/opslog/opslog/test/sandbox"
)

// playDataCopy does for a group's new pod what KubeBlocks' init container would. That finds its task in the
// component's ConfigMap, runs dataDump on the source and dataLoad on itself, and reports in an Event.
func (c *course) playDataCopy(g group) error {
	if c.manager == nil || !g.def.has("dataLoad") {
		return nil
	}
	core := c.Clientset.CoreV1()
	env, err := core.ConfigMaps(c.namespace).Get(c.ctx, g.cluster+"-"+g.component+"-env", metav1.GetOptions{})
	if err != nil || env.Data["KB_AGENT_TASK"] == "" {
		return err
	}
	var tasks []struct {
		Instance, Task, UID, Replicas string
		NewReplica                    struct{ Remote string }
	}
	if err := json.Unmarshal([]byte(env.Data["KB_AGENT_TASK"]), &tasks); err != nil {
		return err
	}
	for _, task := range tasks {
		pod, err := core.Pods(c.namespace).Get(c.ctx, task.Replicas, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if !sandbox.Ready(pod) || slices.ContainsFunc(c.copies, func(made call) bool { return made.Pod == pod.Name }) {
			continue
		}
		message, err := json.Marshal(fields{
			"instance": task.Instance, "task": task.Task, "UID": task.UID, "replica": pod.Name, "endTime": time.Now(),
		})
		if err != nil {
			return err
		}
		about := corev1.ObjectReference{Kind: "Pod", Namespace: c.namespace, Name: pod.Name, UID: pod.UID, FieldPath: "spec.containers{kbagent}"}
		event := &corev1.Event{
			ObjectMeta: metav1.ObjectMeta{GenerateName: pod.Name + "."}, InvolvedObject: about, Message: string(message),
			Type: corev1.EventTypeNormal, Reason: "task", Action: "task", EventTime: metav1.NowMicro(),
			ReportingController: "kbagent", ReportingInstance: pod.Name,
		}
		if _, err := core.Events(c.namespace).Create(c.ctx, event, metav1.CreateOptions{}); err != nil {
			return err
		}
		source, _, _ := strings.Cut(task.NewReplica.Remote, ".")
		dump := call{Action: "dataDump", Pod: source, Parameters: map[string]string{"KB_TARGET_POD_NAME": pod.Name}}
		dump.Role = g.roles[source]
		c.copies = append(c.copies, dump, call{Action: "dataLoad", Pod: pod.Name})
	}
	return nil
}
