package workload

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
)

// annotationCertificate, on a ComponentDefinition, asks for a certificate that members and clients share, and names its volume.
const annotationCertificate = "opslog.io/certificate"

func (its *instanceSet) certificateName() string { return its.Workload + "-certificate" }

func (its *instanceSet) certificateResources() []ownedResource {
	if its.Component.Def.Annotations[annotationCertificate] == "" {
		return nil
	}
	// Nothing but this component trusts the certificate, so it may name every Service of the namespace, present or to come.
	pods := its.p.l.Domain(its.InstanceSet)
	_, services, _ := strings.Cut(pods, ".")
	hosts := []string{"localhost", its.Workload, "*." + pods, "*." + services, "*." + its.p.l.Cluster.Namespace + ".svc"}
	return []ownedResource{{
		kind: record.KindSecret, name: its.certificateName(), why: "a certificate by which members and clients know each other",
		fields: draft.Fields{}, content: &record.Content{Certificate: &record.Certificate{CommonName: its.Workload, Hosts: hosts}},
	}}
}

func (its *instanceSet) certificateVolumes() []corev1.Volume {
	name := its.Component.Def.Annotations[annotationCertificate]
	if name == "" {
		return nil
	}
	return []corev1.Volume{{Name: name, VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: its.certificateName()}}}}
}
