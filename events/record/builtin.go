package record

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Claim is the summary of a PersistentVolumeClaim.
type Claim struct {
	Phase        corev1.PersistentVolumeClaimPhase `json:"phase,omitempty"`
	StorageClass string                            `json:"storageClass,omitempty"`
	Request      resource.Quantity                 `json:"request,omitzero"`
	Capacity     resource.Quantity                 `json:"capacity,omitzero"`
	// Volume names the PersistentVolume that it is bound to.
	Volume string `json:"volume,omitempty"`
	// Resize has the type of the resize condition as its reason.
	Resize *Notice `json:"resize,omitempty"`
}

// Service is the summary of a Service.
type Service struct {
	Type corev1.ServiceType `json:"type,omitempty"`
	// Addresses are the load balancer's IPs and host names.
	Addresses []string      `json:"addresses,omitempty"`
	Ports     []ServicePort `json:"ports,omitempty"`
}

// ServicePort is one port of a Service.
type ServicePort struct {
	Name     string `json:"name,omitempty"`
	Port     int32  `json:"port"`
	NodePort int32  `json:"nodePort,omitempty"`
}

// StorageClass is the summary of a StorageClass.
type StorageClass struct {
	Expandable bool `json:"expandable,omitempty"`
}

// Node is the summary of a Node. It holds no heartbeat. Every reader of the log may see
// it, so it also holds no label but the zone, and no taint's value.
type Node struct {
	Allocatable corev1.ResourceList `json:"allocatable,omitempty"`
	// NotReady is its condition Ready, unless that is True. Lost says that it is Unknown: the kubelet has stopped reporting.
	NotReady *Notice `json:"notReady,omitempty"`
	Lost     bool    `json:"lost,omitempty"`
	// Pressure holds the types of its other conditions that bear on pods and are True, such as DiskPressure.
	Pressure []string `json:"pressure,omitempty"`
	Cordoned bool     `json:"cordoned,omitempty"`
	// Taints holds those that keep pods away, as key:effect.
	Taints []string `json:"taints,omitempty"`
	Zone   string   `json:"zone,omitempty"`
}

// Quota is the summary of a ResourceQuota.
type Quota struct {
	Hard corev1.ResourceList `json:"hard,omitempty"`
	Used corev1.ResourceList `json:"used,omitempty"`
	// Scoped says that the quota covers only some pods.
	Scoped bool `json:"scoped,omitempty"`
}

// LimitRange is the summary of a LimitRange.
type LimitRange struct {
	// Limits holds those for containers and for pods.
	Limits []corev1.LimitRangeItem `json:"limits,omitempty"`
}

// Budget is the summary of a PodDisruptionBudget.
type Budget struct {
	// Selector is written as for kubectl. Nil selects no pod, and the empty one all.
	Selector *string `json:"selector,omitempty"`
	// MinAvailable is nil unless it is a number. Any other budget needs its pods' controller to have a scale.
	MinAvailable *int32 `json:"minAvailable,omitempty"`
}

// Volume is the summary of a PersistentVolume.
type Volume struct {
	// Zones and Nodes say where it can be used. Both are empty if that is anywhere, or goes by other labels.
	Zones []string `json:"zones,omitempty"`
	Nodes []string `json:"nodes,omitempty"`
	// ClaimUID is the claim that it is bound to.
	ClaimUID string `json:"claimUID,omitempty"`
	// ReservedBy is the UID of the op that gave it to a member. Available says that it still awaits that member's claim.
	ReservedBy string `json:"reservedBy,omitempty"`
	Available  bool   `json:"available,omitempty"`
	// Awaits is set from the reservation until a claim has the volume, which may be long after the op has ended.
	Awaits Reservation `json:"awaits,omitzero"`
}
