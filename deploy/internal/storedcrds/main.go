// Command storedcrds writes the CRDs of the kinds that addons' charts carry and
// that opslog never reads. They exist so that the charts install, and admit anything.
package main

import (
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
)

var stored = []struct{ group, version, kind, shortName string }{
	{"dataprotection.kubeblocks.io", "v1alpha1", "ActionSet", "as"},
	{"dataprotection.kubeblocks.io", "v1alpha1", "BackupPolicyTemplate", "bpt"},
	// KubeBlocks 1.0 no longer reads it either.
	{"apps.kubeblocks.io", "v1beta1", "ConfigConstraint", "cc"},
}

const manifest = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: %[4]ss.%[1]s
  labels: {app.kubernetes.io/managed-by: opslog}
spec:
  group: %[1]s
  scope: Cluster
  names: {kind: %[3]s, listKind: %[3]sList, singular: %[4]s, plural: %[4]ss, shortNames: [%[5]s], categories: [kubeblocks]}
  versions:
  - name: %[2]s
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
`

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: storedcrds FOLDER")
	}
	for _, s := range stored {
		singular := strings.ToLower(s.kind)
		text := fmt.Sprintf(manifest, s.group, s.version, s.kind, singular, s.shortName)
		if err := os.WriteFile(filepath.Join(os.Args[1], s.group+"_"+singular+"s.yaml"), []byte(text), 0o644); err != nil {
			log.Fatal(err)
		}
	}
}
