package workload

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
)

// annotationCertificate, on a ComponentDefinition, asks for a certificate that members and clients share, and names its volume.
const annotationCertificate = "opslog.io/certificate"

func (c *component) certificateName() string { return c.Workload + "-certificate" }

func (c *component) certificateSupplies() []supply {
	if c.Group.Def.Annotations[annotationCertificate] == "" {
		return nil
	}
	// Nothing but this component trusts the certificate, so it may name every Service of the namespace, present or to come.
	pods := c.p.l.Domain(c.Component)
	_, services, _ := strings.Cut(pods, ".")
	hosts := []string{"localhost", c.Workload, "*." + pods, "*." + services, "*." + c.p.l.Cluster.Namespace + ".svc"}
	return []supply{{
		kind: record.KindSecret, name: c.certificateName(), why: "a certificate by which members and clients know each other",
		fields: draft.Fields{}, content: &record.Content{Certificate: &record.Certificate{CommonName: c.Workload, Hosts: hosts}},
	}}
}

func (c *component) certificateVolumes() []corev1.Volume {
	name := c.Group.Def.Annotations[annotationCertificate]
	if name == "" {
		return nil
	}
	return []corev1.Volume{{Name: name, VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: c.certificateName()}}}}
}
