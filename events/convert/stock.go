package convert

import (
	"bytes"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/opslog/opslog/apis"
)

// kubeBlocksManager begins the user agent of KubeBlocks' manager, and so its name as a field manager.
const kubeBlocksManager = "kubeblocks"

// kubeBlocksWrote returns when KubeBlocks' ops controller last wrote an OpsRequest's status or finalizer, or zero.
func kubeBlocksWrote(entries []metav1.ManagedFieldsEntry) (last time.Time) {
	for _, entry := range entries {
		if entry.Time == nil || entry.FieldsV1 == nil || !strings.HasPrefix(strings.ToLower(entry.Manager), kubeBlocksManager) {
			continue
		}
		if fields, _ := entry.FieldsV1.MarshalJSON(); entry.Subresource == "status" || bytes.Contains(fields, []byte(apis.FinalizerOps)) {
			last = latest(last, entry.Time.Time)
		}
	}
	return last
}
