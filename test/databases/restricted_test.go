package databases

import (
	"slices"
	"strings"
	"testing"

	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
)

// The API server decides this, so the simulated node will do.
func TestExamplesAreAdmittedUnderRestricted(t *testing.T) {
	e := harness.Private(t, sandbox.Options{Definitions: true})
	e.Kubectl("label", "namespace", e.Namespace, "pod-security.kubernetes.io/enforce=restricted")
	e.StartEngineIn("standalone")
	for _, db := range []harness.Database{harness.Etcd, harness.MongoDB, harness.MySQL, harness.Kafka} {
		e.Create(db)
		pod := e.Pods(db)[0]
		for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			if c.SecurityContext.RunAsUser != nil || c.SecurityContext.RunAsGroup != nil {
				t.Errorf("container %s of %s names ids of its own", c.Name, pod.Name)
			}
		}
	}

	lax := e.Pods(harness.Etcd)[0]
	lax.Name, lax.ResourceVersion, lax.Spec.SecurityContext = "lax", "", nil
	if err := e.Client.Create(t.Context(), &lax); err == nil || !strings.Contains(err.Error(), "violates PodSecurity") {
		t.Errorf("the namespace enforces nothing: a pod with no security context gets %v", err)
	}
}
