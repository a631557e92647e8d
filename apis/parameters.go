package apis

import (
	"slices"
	"strings"
)

// actionParameters are the variables that the engine sets for each lifecycle action.
var actionParameters = map[string][]string{
	"switchover": {
		"KB_SWITCHOVER_ROLE", "KB_SWITCHOVER_CURRENT_NAME", "KB_SWITCHOVER_CURRENT_FQDN",
		"KB_SWITCHOVER_CANDIDATE_NAME", "KB_SWITCHOVER_CANDIDATE_FQDN",
	},
	"memberJoin":       {"KB_JOIN_MEMBER_POD_NAME", "KB_JOIN_MEMBER_POD_FQDN"},
	"memberLeave":      {"KB_LEAVE_MEMBER_POD_NAME", "KB_LEAVE_MEMBER_POD_FQDN"},
	"accountProvision": {"KB_ACCOUNT_NAME", "KB_ACCOUNT_PASSWORD", "KB_ACCOUNT_STATEMENT"},
	"shardAdd":         {"KB_ADD_SHARD_NAME"},
	"shardRemove":      {"KB_REMOVE_SHARD_NAME"},
	"postProvision":    clusterParameters,
	"preTerminate":     append([]string{"KB_CLUSTER_COMPONENT_IS_SCALING_IN"}, clusterParameters...),
}

var clusterParameters = []string{
	"KB_CLUSTER_COMPONENT_LIST", "KB_CLUSTER_COMPONENT_DELETING_LIST", "KB_CLUSTER_COMPONENT_UNDELETED_LIST",
	"KB_CLUSTER_POD_NAME_LIST", "KB_CLUSTER_POD_IP_LIST", "KB_CLUSTER_POD_HOST_NAME_LIST", "KB_CLUSTER_POD_HOST_IP_LIST",
	"KB_CLUSTER_COMPONENT_POD_NAME_LIST", "KB_CLUSTER_COMPONENT_POD_IP_LIST",
	"KB_CLUSTER_COMPONENT_POD_HOST_NAME_LIST", "KB_CLUSTER_COMPONENT_POD_HOST_IP_LIST",
}

// ActionTakes reports whether a call of an action may set a variable, in a pod whose definition declares vars.
func ActionTakes(action string, vars []string, name string) bool {
	// A var that reads several components yields one for each, and is listed as NAME_*.
	covers := func(listed string) bool {
		prefix, several := strings.CutSuffix(listed, "*")
		return listed == name || several && strings.HasPrefix(name, prefix)
	}
	settable := slices.ContainsFunc(vars, covers) && !LoadsCode(name)
	return settable || slices.Contains(actionParameters[action], name)
}

var (
	loaderNames = []string{
		"PATH", "HOME", "ENV", "IFS", "CDPATH", "PS4", "SHELLOPTS", "BASHOPTS", "ZDOTDIR", "GCONV_PATH", "GLIBC_TUNABLES", "OPENSSL_CONF",
		"CLASSPATH", "JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS", "NODE_OPTIONS", "NODE_PATH",
		"PYTHONPATH", "PYTHONHOME", "PYTHONSTARTUP", "PERL5LIB", "PERL5OPT", "RUBYLIB", "RUBYOPT",
	}
	loaderPrefixes = []string{"LD_", "BASH_"}
)

// LoadsCode reports whether a variable tells a shell, the linker or an interpreter
// what to run. A definition may give one to its pods, and no call may change it.
func LoadsCode(name string) bool {
	begins := func(prefix string) bool { return strings.HasPrefix(name, prefix) }
	return slices.Contains(loaderNames, name) || slices.ContainsFunc(loaderPrefixes, begins)
}
