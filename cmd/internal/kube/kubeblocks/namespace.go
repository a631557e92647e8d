package kubeblocks

import (
	"errors"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Namespace is the one in which the manager runs, as the value of a flag.
type Namespace string

// AddFlag binds it to --manager-namespace, whose default is where KubeBlocks installs itself.
func (n *Namespace) AddFlag(flags *pflag.FlagSet) {
	*n = "kb-system"
	flags.Var(n, "manager-namespace", "where KubeBlocks' manager runs")
}

// Set refuses an empty name too, which would mean every namespace.
func (n *Namespace) Set(name string) error {
	if len(validation.IsDNS1123Label(name)) > 0 {
		return errors.New("that is not the name of a namespace")
	}
	*n = Namespace(name)
	return nil
}

func (n *Namespace) String() string { return string(*n) }

// Type is what the flag's help calls its value.
func (*Namespace) Type() string { return "string" }
