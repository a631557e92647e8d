package record

import appsv1 "github.com/opslog/opslog/apis/apps/v1"

// The kinds that standalone mode supplies pods with. Only their metadata is recorded.
const (
	KindSecret         Kind = "Secret"
	KindConfigMap      Kind = "ConfigMap"
	KindServiceAccount Kind = "ServiceAccount"
	KindRole           Kind = "Role"
	KindRoleBinding    Kind = "RoleBinding"
)

// SupplyKinds lists them.
var SupplyKinds = []Kind{KindSecret, KindConfigMap, KindServiceAccount, KindRole, KindRoleBinding}

// AnnotationEdition, on a rendered ConfigMap, counts the changes of its files.
const AnnotationEdition = "opslog.io/edition"

// Content is data that the executor adds to a step's body, and that the log never holds.
type Content struct {
	// Generate names the keys of a Secret that get random values, and shapes each.
	Generate map[string]appsv1.PasswordGenerationPolicy `json:"generate,omitempty"`
	// Template is a ConfigMap whose files, rendered over Variables, become the target's.
	Template  *Ref              `json:"template,omitempty"`
	Variables map[string]string `json:"variables,omitempty"`
}
