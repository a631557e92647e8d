package workload

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/draft"
)

// annotationCertificate, on a ComponentDefinition, asks for a certificate that members and clients share, and names its volume.
const annotationCertificate = "opslog.io/certificate"

func (its *instanceSet) certificateName() string { return its.Workload + "-certificate" }

// hosts may take in every Service of the namespace, present or to come, since the authority vouches for nothing else.
func (its *instanceSet) hosts() []string {
	pods := its.p.l.Domain(its.InstanceSet)
	_, services, _ := strings.Cut(pods, ".")
	return []string{"localhost", its.Workload, "*." + pods, "*." + services, "*." + its.p.l.Cluster.Namespace + ".svc"}
}

// certificateResources returns the certificate that the definition always has, and that which the Cluster switches on.
func (its *instanceSet) certificateResources() (all []ownedResource, err error) {
	if its.Component.Def.Annotations[annotationCertificate] != "" {
		all = append(all, ownedResource{
			kind: record.KindSecret, name: its.certificateName(), why: "a certificate by which members and clients know each other",
			fields: draft.Fields{}, content: &record.Content{Certificate: &record.Certificate{CommonName: its.Workload, Hosts: its.hosts()}},
		})
	}
	if !its.Component.Spec.TLS {
		return all, nil
	}
	if err := its.checkTLS(); err != nil {
		return nil, err
	}
	if its.issuer() == appsv1.IssuerKubeBlocks {
		return append(all, its.issuedCertificates()...), nil
	}
	provided, err := its.providedCertificate()
	return append(all, provided), err
}

func (its *instanceSet) issuer() string {
	return cmp.Or(cmp.Or(its.Component.Spec.Issuer, &appsv1.Issuer{}).Name, appsv1.IssuerKubeBlocks)
}

func (its *instanceSet) checkTLS() error {
	spec, def := its.Component.Spec, its.Component.Def
	taken := func(v corev1.Volume) bool { return v.Name == def.Spec.TLS.VolumeName }
	switch {
	case def.Spec.TLS == nil:
		return fmt.Errorf("tls is on, and ComponentDefinition %s does not support it", def.Name)
	case slices.ContainsFunc(slices.Concat(spec.Volumes, its.fileVolumes()), taken):
		return fmt.Errorf("tls is on, and another volume has the name %s", def.Spec.TLS.VolumeName)
	case its.issuer() != appsv1.IssuerKubeBlocks && its.issuer() != appsv1.IssuerUserProvided:
		return fmt.Errorf("issuer.name is %.80q, and must be %s or %s", its.issuer(), appsv1.IssuerKubeBlocks, appsv1.IssuerUserProvided)
	case its.issuer() == appsv1.IssuerUserProvided && spec.Issuer.SecretRef == nil:
		return errors.New("the issuer UserProvided needs a secretRef")
	}
	return nil
}

func (its *instanceSet) tlsFiles() record.TLSFiles {
	volume := its.Component.Def.Spec.TLS
	return record.TLSFiles{CA: volume.CAFile, Cert: volume.CertFile, Key: volume.KeyFile}
}

func (its *instanceSet) tlsSecret() *record.Object {
	return its.d.View.Get(record.KindSecret, apis.TLSSecretName(its.Workload))
}

// issuedCertificates returns the component's own and, before it, an authority that its shards share.
// One certificate would not do for those: it cannot name the pods of shards to come.
func (its *instanceSet) issuedCertificates() []ownedResource {
	c := its.Component
	own := its.issued(apis.TLSSecretName(its.Workload), "a certificate for the component")
	if c.ShardingDef == nil || c.ShardingDef.Spec.TLS == nil || !c.ShardingDef.Spec.TLS.Shared {
		return []ownedResource{own}
	}
	shared := its.issued(apis.WorkloadName(its.p.l.Cluster.Name, c.Name)+"-tls", "an authority for all shards")
	shared.shared, shared.content.Certificate.KeepAuthority, shared.applied = true, true, ""
	own.content.Certificate.Authority = shared.name
	authority, lost := its.d.View.Get(record.KindSecret, shared.name), own.blocked
	own.blocked = func() bool { return authority == nil || lost() }
	if own.applied != "" && authority != nil {
		own.applied = hash([]string{own.applied, authority.Annotations[record.AnnotationFingerprint]})
	} else {
		own.applied = ""
	}
	return []ownedResource{shared, own}
}

func (its *instanceSet) issued(name, why string) ownedResource {
	files, headless := its.tlsFiles(), "*."+apis.HeadlessServiceName(its.Workload)
	inNamespace := headless + "." + its.p.l.Cluster.Namespace
	hosts := append(its.hosts(), headless, inNamespace, inNamespace+".svc", "127.0.0.1", "::1")
	r := ownedResource{
		kind: record.KindSecret, name: name, why: why, fields: draft.Fields{}, applied: hash(files),
		content: &record.Content{Certificate: &record.Certificate{CommonName: its.Name + " peer", Hosts: hosts, Files: &files}},
		blocked: func() bool { return its.certificateLost(name) },
	}
	// Clients trust one that KubeBlocks or a person has put there.
	if o := its.d.View.Get(record.KindSecret, name); o != nil && o.Annotations[annotationApplied] == "" {
		r.applied = ""
	}
	return r
}

// certificateLost keeps a new authority from the files of pods that have loaded the old one.
func (its *instanceSet) certificateLost(name string) bool {
	deletion := its.d.View.Deletion(record.KindSecret, name)
	mounts := func(pod *record.Object) bool { return pod.Annotations[annotationTLS] != "" }
	if deletion == nil || !slices.ContainsFunc(its.Pods, mounts) {
		return false
	}
	its.wait(wait.CertificateLost.On(deletion, deletion.Seen, nil))
	return true
}

func (its *instanceSet) providedCertificate() (ownedResource, error) {
	ref := its.Component.Spec.Issuer.SecretRef
	source, err := its.p.source("issuer.secretRef", ref.Namespace, ref.Name)
	wanted := &record.CertificateCopy{From: source, Files: its.tlsFiles(), Keys: record.TLSFiles{
		CA: cmp.Or(ref.CA, "ca.crt"), Cert: cmp.Or(ref.Cert, corev1.TLSCertKey), Key: cmp.Or(ref.Key, corev1.TLSPrivateKeyKey),
	}}
	if source == its.d.Ref(record.KindSecret, apis.TLSSecretName(its.Workload)) {
		err = fmt.Errorf("issuer.secretRef names %s, which is the Secret that it is copied into", source.Name)
	}
	const why = "copy the user's certificate"
	return ownedResource{
		kind: record.KindSecret, name: apis.TLSSecretName(its.Workload), why: why, fields: draft.Fields{}, applied: hash(wanted),
		content: &record.Content{CertificateCopy: wanted}, annotations: map[string]string{annotationRead: its.p.readMark()},
		refusal: its.p.sourceRefusal(wait.SourceUnusable, source, wait.Facts{"why": "the certificate cannot be copied"}),
	}, err
}

// followCertificate reads a user's Secret again after an edit of the Cluster, and from when its certificate should have been renewed.
// It reports whether an answer is about to come.
func (its *instanceSet) followCertificate(r ownedResource, o *record.Object) (reading bool) {
	wanted, words := *r.content.CertificateCopy, r.refusal
	renewBy, err := time.Parse(time.RFC3339, o.Annotations[record.AnnotationRenewBy])
	if wanted.MustBeNew = err == nil && its.d.Reached(renewBy); wanted.MustBeNew {
		words = &refusal{wait.CertificateExpires, wait.Facts{"expires": o.Annotations[record.AnnotationExpires], "source": wanted.From.Name}}
	} else if o.Annotations[annotationRead] == its.p.readMark() {
		return false
	}
	step := its.p.readAgain(o, &record.Content{CertificateCopy: &wanted}, "see whether the user's certificate was renewed")
	failing := its.tryWorded(step, words)
	its.p.notice(failing...)
	return len(failing) == 0
}

// annotationTLS marks a pod that mounts the certificate which its Cluster has switched on.
const annotationTLS = "opslog.io/tls"

func (its *instanceSet) tlsAnnotations() map[string]string {
	if !its.Component.Spec.TLS {
		return nil
	}
	return map[string]string{annotationTLS: "true"}
}

func (its *instanceSet) certificateVolumes() (volumes []corev1.Volume) {
	add := func(name string, source corev1.SecretVolumeSource) {
		volumes = append(volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{Secret: &source}})
	}
	if name := its.Component.Def.Annotations[annotationCertificate]; name != "" {
		add(name, corev1.SecretVolumeSource{SecretName: its.certificateName()})
	}
	if volume := its.Component.Def.Spec.TLS; its.Component.Spec.TLS {
		mode := cmp.Or(volume.DefaultMode, new(int32(0o600)))
		add(volume.VolumeName, corev1.SecretVolumeSource{SecretName: apis.TLSSecretName(its.Workload), DefaultMode: mode, Optional: new(false)})
	}
	return volumes
}

// mountTLS gives the certificate to every container but the init containers, which get it only if they ask.
func (its *instanceSet) mountTLS(spec *corev1.PodSpec) {
	if !its.Component.Spec.TLS {
		return
	}
	volume := its.Component.Def.Spec.TLS
	for i := range spec.Containers {
		mounts := &spec.Containers[i].VolumeMounts
		if !slices.ContainsFunc(*mounts, func(m corev1.VolumeMount) bool { return m.Name == volume.VolumeName }) {
			*mounts = append(*mounts, corev1.VolumeMount{Name: volume.VolumeName, MountPath: volume.MountPath, ReadOnly: true})
		}
	}
}

// fingerprint tells the certificate from its successor. Most databases read it only at their start. A deletion changes nothing.
func (its *instanceSet) fingerprint() string {
	deletion := its.d.View.Deletion(record.KindSecret, apis.TLSSecretName(its.Workload))
	return cmp.Or(its.tlsSecret(), deletion, &record.Object{}).Annotations[record.AnnotationFingerprint]
}
