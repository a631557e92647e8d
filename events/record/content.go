package record

import (
	"strings"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
)

// AnnotationEdition, on a rendered ConfigMap or Secret, counts the changes of its files.
// An externally managed config that returns to an earlier text gets the earlier number back.
const AnnotationEdition = "opslog.io/edition"

// AnnotationApplied marks what standalone mode made. It is a hash of what was last written.
const AnnotationApplied = "opslog.io/applied"

// AnnotationCluster names the Cluster of such an object if its labels do not. A deletion takes the owner reference off.
const AnnotationCluster = "opslog.io/cluster"

// Content is data that the executor adds to a step's body, and that the log never holds.
type Content struct {
	// Generate names the keys of a Secret that get random values, and shapes each.
	Generate map[string]appsv1.PasswordGenerationPolicy `json:"generate,omitempty"`
	// Certificate asks for a key and its certificate in a Secret.
	Certificate *Certificate `json:"certificate,omitempty"`
	// PasswordCopy and CertificateCopy take a Secret's data from another.
	PasswordCopy    *PasswordCopy    `json:"passwordCopy,omitempty"`
	CertificateCopy *CertificateCopy `json:"certificateCopy,omitempty"`
	Consent         *Consent         `json:"consent,omitempty"`
	// Template is a ConfigMap or a ComponentDefinition whose files, rendered over Variables, become the target's.
	Template *Ref `json:"template,omitempty"`
	// Entry says which of a ComponentDefinition's templates is meant.
	Entry     string            `json:"entry,omitempty"`
	Variables map[string]string `json:"variables,omitempty"`
	// Env becomes all the data of a ConfigMap. It may be empty.
	Env *map[string]string `json:"env,omitempty"`
	// Managed is set if the template is an externally managed config.
	Managed *Managed `json:"managed,omitempty"`
	// AccountPullSecrets asks for those of a pod's ServiceAccount, which Kubernetes adds only to a pod that names none.
	AccountPullSecrets bool `json:"accountPullSecrets,omitempty"`
	// Parameters is set in the steps of a Reconfiguring, and Overrides in those that render the files that it may change.
	Parameters *ParameterChange `json:"parameters,omitempty"`
	Overrides  *Overrides       `json:"overrides,omitempty"`
	// Custom is set in the steps of a Custom op.
	Custom *CustomStep `json:"custom,omitempty"`
}

// InlinePrefix begins the key of each annotation in which a ComponentDefinition holds a file.
const InlinePrefix = "opslog.io/template."

// InlineFiles returns the files that a ComponentDefinition holds for an entry
// of its scripts or configs, in the annotations opslog.io/template.ENTRY.FILE.
func InlineFiles(annotations map[string]string, entry string) map[string]string {
	files := map[string]string{}
	for key, text := range annotations {
		if name, found := strings.CutPrefix(key, InlinePrefix+entry+"."); found {
			files[name] = text
		}
	}
	return files
}
