package node

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	sidecarName = "kbagent"
	roleProbe   = "roleProbe"
	// KubeBlocks can drop a report that comes soon after the pod, so a report is
	// repeated, ever more slowly, until the label agrees.
	firstRepeat = 2 * time.Second
	lastRepeat  = time.Minute
)

// A probeReport is the result of a role probe.
type probeReport struct {
	role   string
	failed bool
}

// reportRole tells the cluster a pod's role, as its sidecar would.
func (n *Node) reportRole(ctx context.Context, m *member, pod *corev1.Pod) error {
	n.mu.Lock()
	report := probeReport{role: m.role()}
	if m.hasRole() && slices.ContainsFunc(pod.Status.ContainerStatuses, crashing) {
		report = probeReport{failed: true}
	}
	changed, untilDue, deleted := report != m.report, time.Until(m.reportDue), m.deleted
	probed := m.served && len(m.definition.Roles) > 0
	n.mu.Unlock()

	agreed := report.failed || pod.Labels[roleLabel] == report.role
	switch {
	case deleted || !probed || (agreed && (n.opts.LabelRoles || !changed)):
		return nil
	case n.opts.LabelRoles:
		return n.labelRole(ctx, pod, report.role)
	case !changed && untilDue > 0:
		n.queue.AddAfter(m.task(), untilDue)
		return nil
	}
	// A repeat gets a new number only once the old one was taken.
	taken, _ := strconv.ParseUint(pod.Annotations[takenAnnotation], 10, 64)
	n.mu.Lock()
	if changed || taken >= m.number {
		m.number = max(m.number, taken) + 1
	}
	number := m.number
	n.mu.Unlock()
	if err := n.sendProbeEvent(ctx, pod, report, number); err != nil {
		return err
	}

	n.mu.Lock()
	defer n.mu.Unlock()
	m.reportGap = min(2*m.reportGap, lastRepeat)
	if changed || m.reportGap == 0 {
		m.reportGap = firstRepeat
	}
	m.report, m.reportDue = report, time.Now().Add(m.reportGap)
	n.queue.AddAfter(m.task(), m.reportGap)
	return nil
}

func (n *Node) sendProbeEvent(ctx context.Context, pod *corev1.Pod, report probeReport, number uint64) error {
	body := struct {
		Instance string `json:"instance"`
		Probe    string `json:"probe"`
		Code     int    `json:"code"`
		Output   []byte `json:"output,omitempty"`
		Message  string `json:"message,omitempty"`
	}{Instance: pod.Labels[componentLabel], Probe: roleProbe, Output: []byte(report.role)}
	if report.failed {
		body.Code, body.Message = -1, "the database is not running"
	}
	message, err := json.Marshal(body)
	if err != nil {
		return err
	}
	event := newEvent("Pod", pod, sidecarName, roleProbe, string(message))
	event.Type, event.Action, event.EventTime = corev1.EventTypeNormal, roleProbe, metav1.NowMicro()
	event.ReportingInstance, event.Source.Host = pod.Name, pod.Spec.NodeName
	event.InvolvedObject.FieldPath = "spec.containers{" + sidecarName + "}"
	if secret := keySecret(pod); secret != "" {
		key, err := n.keyReader(pod.Namespace, secret)()
		if err != nil {
			return errors.New("sign a report: " + err.Error()) // A NotFound would not be tried again.
		}
		key.Sign(event, number)
	}
	_, err = n.client.CoreV1().Events(pod.Namespace).Create(ctx, event, metav1.CreateOptions{})
	return err
}

func (n *Node) labelRole(ctx context.Context, pod *corev1.Pod, role string) error {
	var value *string
	if role != "" {
		value = &role
	}
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{
		"resourceVersion": pod.ResourceVersion,
		"labels":          map[string]*string{roleLabel: value},
	}})
	if err != nil {
		return err
	}
	_, err = n.client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}
