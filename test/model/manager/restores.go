package manager

import (
	"cmp"
	"fmt"
	"maps"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/opslog/opslog/events/json"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/test/model"
)

// restoreTime is how long a Restore takes.
const restoreTime = 20 * time.Second

type restoreClaim struct {
	Metadata        metav1.ObjectMeta
	VolumeClaimSpec corev1.PersistentVolumeClaimSpec
}

// restoreManifest is as much of a Restore as the stand-in reads.
type restoreManifest struct {
	Spec struct {
		Backup            struct{ Name string }
		PrepareDataConfig struct {
			VolumeClaims         []restoreClaim
			VolumeClaimsTemplate struct {
				Templates     []restoreClaim
				StartingIndex int
			}
		}
	}
}

// reconcileRestore plays the data protection controller. A volume that it fills is named after its Backup and its claim's number.
// The faults model.ActionHangs and model.ActionFails on a Restore hold it up and fail it.
func (m *Manager) reconcileRestore(o *record.Object) error {
	if o.Task.Done() || o.Task.Failed() {
		return nil
	}
	var restore restoreManifest
	if content, _ := m.world.Stored(o.Ref); json.Unmarshal(encode(content), &restore) != nil {
		return fmt.Errorf("%s cannot be read", o.Ref)
	}
	config := restore.Spec.PrepareDataConfig
	for _, claim := range config.VolumeClaimsTemplate.Templates {
		claim.Metadata.Name += fmt.Sprint("-", config.VolumeClaimsTemplate.StartingIndex)
		config.VolumeClaims = append(config.VolumeClaims, claim)
	}
	for _, claim := range config.VolumeClaims {
		if err := m.makeFilledClaim(o, claim, restore.Spec.Backup.Name); err != nil {
			return err
		}
	}
	status := fields{"phase": "Running"}
	if m.reached(o.Created.Add(restoreTime)) && m.world.Fault(model.ActionHangs, o) == nil {
		status["phase"] = "Completed"
		if f := m.world.Fault(model.ActionFails, o); f != nil {
			status = fields{"phase": "Failed", "failureReason": cmp.Or(f.Message, "its Job has failed")}
		}
	}
	return m.send(record.VerbStatus, o.Ref, fields{"status": status})
}

func (m *Manager) makeFilledClaim(restore *record.Object, claim restoreClaim, backup string) error {
	ref := sibling(restore.Ref, record.KindClaim, claim.Metadata.Name)
	if m.world.Get(ref) != nil {
		return nil
	}
	ordinal := ref.Name[strings.LastIndex(ref.Name, "-"):]
	volume := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: backup + ordinal}}
	volume.Spec.ClaimRef = &corev1.ObjectReference{Namespace: ref.Namespace, Name: ref.Name}
	if err := m.send(record.VerbCreate, record.Ref{Kind: record.KindVolume, Name: volume.Name}, volume); err != nil {
		return err
	}
	return m.send(record.VerbCreate, ref, &corev1.PersistentVolumeClaim{ObjectMeta: claim.Metadata, Spec: claim.VolumeClaimSpec})
}

// nodesOnce returns a component's InstanceSet, and the nodes that its annotation asks for.
func (m *Manager) nodesOnce(c *component) (set *record.Object, nodes map[string]string) {
	if set = m.world.Get(c.ref(record.KindInstanceSet)); set != nil {
		_ = json.Unmarshal([]byte(set.Annotations[record.AnnotationNodeOnce]), &nodes) // No annotation asks for none.
	}
	return set, nodes
}

// placed gives a new pod the node that is asked for it.
func (m *Manager) placed(c *component, pod *corev1.Pod) *corev1.Pod {
	if _, nodes := m.nodesOnce(c); nodes[pod.Name] != "" {
		pod.Spec.NodeSelector = map[string]string{corev1.LabelHostname: nodes[pod.Name]}
	}
	return pod
}

// forgetNodes clears the entries of the pods that are where they were asked to be.
func (m *Manager) forgetNodes(c *component) error {
	set, nodes := m.nodesOnce(c)
	asked := len(nodes)
	maps.DeleteFunc(nodes, func(name, node string) bool { return m.pod(c, name) != nil && m.pod(c, name).Pod.Node == node })
	if len(nodes) == asked {
		return nil
	}
	var rest any
	if len(nodes) > 0 {
		rest = string(encode(nodes))
	}
	return m.patchMetadata(set, fields{"annotations": fields{record.AnnotationNodeOnce: rest}})
}
