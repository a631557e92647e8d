package realnode

import (
	"errors"
	"path/filepath"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/opslog/opslog/test/sandbox"
)

const enginePod = "opslog-0"

func (n *node) helm(args ...string) string {
	n.T.Helper()
	r := n.Run([]string{"HOME=" + n.Dir}, filepath.Join(installed.helm, "helm"), append(args, "--namespace", n.Namespace)...)
	if r.Status != 0 {
		n.T.Fatalf("helm %v:\n%s", args, r.Output())
	}
	return r.Stdout
}

// installChart installs or upgrades opslog in the node's namespace, from the private registry. It returns the chart's notes.
func (n *node) installChart(values ...string) (notes string) {
	chart, err := filepath.Abs("../../deploy/chart")
	n.Must(err)
	n.allowPulls()
	values = append(values, "image.repository="+privateRegistry+"/"+ownRepository, "image.tag=1", "image.pullSecrets[0].name=registry")
	notes = n.helm("upgrade", "--install", "opslog", chart, "--set", strings.Join(values, ","))
	n.awaitEngine()
	return notes
}

func (n *node) allowPulls() {
	n.Put(n.Kubectl("create", "secret", "docker-registry", "registry", "--dry-run=client", "-o", "yaml",
		"--docker-server", privateRegistry, "--docker-username", registryUser, "--docker-password", registryPass))
}

func (n *node) awaitEngine() {
	n.Eventually("the engine to be Ready", func() error {
		set, err := n.Clientset.AppsV1().StatefulSets(n.Namespace).Get(n.T.Context(), "opslog", metav1.GetOptions{})
		n.Must(err)
		pod, err := n.pod(enginePod)
		current := set.Status.ObservedGeneration == set.Generation && pod.Labels["controller-revision-hash"] == set.Status.UpdateRevision
		if err == nil && (!current || !sandbox.Ready(pod)) {
			return errors.New(pod.Status.String())
		}
		return err
	})
}
