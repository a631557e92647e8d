package redact

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/opslog/opslog/events/record"
)

// Manifest returns a copy of o's manifest with digests for its secrets, and remembers those.
func (r *Redactor) Manifest(o *record.Object, manifest map[string]any) *unstructured.Unstructured {
	w := r.walker(o.Kind)
	redacted := &unstructured.Unstructured{Object: w.manifest(manifest)}
	if o.Kind == record.KindServiceDescriptor {
		w.found.markAddresses(redacted)
	}
	r.remember(o, w.found)
	// Only now are all of the object's own secrets known.
	for _, message := range w.messages {
		message.holder[message.key] = w.scrub(message.text)
	}
	return redacted
}

// Backup returns the digest of a Backup's password and the redacted manifest of its Cluster, and remembers their secrets.
// The manifest must have no status.
func (r *Redactor) Backup(o *record.Object, password string, cluster map[string]any) (digest string, redacted map[string]any) {
	w := r.walker(record.KindCluster)
	digest, redacted = w.text(password, place{hidden: true, secret: true}), w.manifest(cluster)
	r.remember(o, w.found)
	return digest, redacted
}

// Message is Scrub for a message of o that may quote its spec, which is not recorded. It remembers the secrets of that spec.
func (r *Redactor) Message(o *record.Object, spec any, message string) string {
	w := r.walker(o.Kind)
	w.value(spec, place{})
	r.remember(o, w.found)
	return w.scrub(message)
}

// Secret remembers the data of a Secret, only to scrub it from messages.
func (r *Redactor) Secret(o *record.Object, data map[string][]byte) {
	found := secrets{}
	for key, value := range data {
		if value := string(value); key != corev1.BasicAuthUsernameKey && scrubbable(value) {
			// The key is no digest, so Fill can never write the value anywhere.
			found[o.UID+"/"+key+"@"+o.ResourceVersion] = secret{spellings: spellings(value)}
		}
	}
	r.remember(o, found)
}

// Metadata redacts, in place, the labels and annotations that a summary keeps.
func (r *Redactor) Metadata(o *record.Object) {
	for key, value := range o.Annotations {
		o.Annotations[key] = ScrubForms(value)
	}
	for key, value := range o.Labels {
		if endsInCredential(key) {
			o.Labels[key] = r.Digest(value)
		}
	}
}
