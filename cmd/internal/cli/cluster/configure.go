package cluster

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/executor/plan/layout"
)

// kbcli has these flags too, and puts none of them in the request, which has no field for them.
var (
	// hintFlags only say where the parameters are, which KubeBlocks finds out by itself.
	hintFlags = []string{"config-spec", "config-file"}
	// unsentFlags ask for something that would not happen.
	unsentFlags = []string{"local-file", "replace", "force-restart"}
)

func configureCommand(kube *genericclioptions.ConfigFlags) *cobra.Command {
	var set []string
	cmd := &cobra.Command{
		Use:     "configure CLUSTER",
		Short:   "Change the database parameters of components, which may restart them",
		Example: `  opslog cluster configure orders --components mysql --set max_connections=2000,general_log=OFF`,
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&set, "set", nil, `KEY=VALUE, several with commas between them; write \, for a comma that ends a value or that KEY= follows`)
	for _, name := range hintFlags {
		flags.String(name, "", "has no effect: KubeBlocks finds each parameter's file by its name")
	}
	flags.String("local-file", "", "")
	flags.Bool("replace", false, "")
	flags.Bool("force-restart", false, "")
	for _, name := range unsentFlags {
		flags.Lookup(name).Hidden = true
	}
	body := func(r *request) (any, error) {
		for _, name := range unsentFlags {
			if flag := flags.Lookup(name); flag.Value.String() != flag.DefValue {
				return nil, fmt.Errorf("a Reconfiguring op has no field for --%s; give the parameters with --set, "+
					"and restart with opslog cluster restart", name)
			}
		}
		return reconfigures(r, set)
	}
	return verb{opsType: opsv1.TypeReconfiguring, field: "reconfigures", body: body, components: componentsOptional}.attach(cmd, kube)
}

func reconfigures(r *request, set []string) (any, error) {
	pairs, err := parsePairs("set", set)
	if err != nil {
		return nil, err
	}
	if len(pairs) == 0 {
		return nil, errors.New("configure needs --set KEY=VALUE")
	}
	if len(r.components) == 0 {
		if r.components = r.later.Components; len(r.components) != 1 {
			return nil, fmt.Errorf("--components is required; cluster %q has %s", r.now.Cluster.Name, listComponents(r.now.Cluster))
		}
	}
	return r.perComponent(func(*layout.Component) (object, error) { return object{"parameters": asObjects(pairs, "key")}, nil })
}

// A pair is a KEY=VALUE of a flag. Its value may be a secret, so no error quotes it.
type pair struct{ key, value string }

// startsPair also takes KEY = VALUE, as a configuration file has it. With no space before the =, one after it is of the value.
var startsPair = regexp.MustCompile(`^\s*([\w.\[\]/-]+)(?:=|\s+=\s*)`)

// parsePairs splits at each comma that a key follows. Any other belongs to the value, as in sql_mode=ANSI,TRADITIONAL.
func parsePairs(flag string, values []string) (pairs []pair, _ error) {
	for _, text := range values {
		pieces := strings.Split(text, ",")
		for i, piece := range pieces {
			key := startsPair.FindStringSubmatch(piece)
			if i == 0 && key == nil {
				return nil, fmt.Errorf("--%s takes KEY=VALUE, and one does not start with a key and =", flag)
			}
			if i > 0 {
				last := &pairs[len(pairs)-1]
				before, escaped := strings.CutSuffix(last.value, `\`)
				endsValue := i == len(pieces)-1 || startsPair.MatchString(pieces[i+1])
				if !escaped && endsValue && strings.TrimSpace(piece) == "" {
					return nil, fmt.Errorf(`in --%s, the value of %q ends with a comma; remove it, or write \, to keep it`, flag, last.key)
				}
				if escaped || key == nil {
					last.value = before + "," + piece
					continue
				}
			}
			pairs = append(pairs, pair{key[1], piece[len(key[0]):]})
		}
	}
	return pairs, refuseRepeats(flag, texts(pairs, func(p pair) string { return p.key }))
}

// asObjects returns pairs as a list of the API, in which the key has this field.
func asObjects(pairs []pair, keyField string) (list []any) {
	for _, p := range pairs {
		list = append(list, object{keyField: p.key, "value": p.value})
	}
	return list
}
