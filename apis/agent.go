package apis

import "strings"

// What the engine, the pods that it makes and opslog-agent agree on.
const (
	// AgentContainer is the sidecar. It has KubeBlocks' name, which kbcli and runbooks use.
	AgentContainer = "kbagent"
	// AgentPort is where the sidecar listens, unless the database has taken that port.
	AgentPort = 3501
	// AgentFolder holds the agent's binary, in every container of the pod.
	AgentFolder = "/opslog"
	// AgentInputFolder holds the files AgentTokenKey and AgentRoleFile, in the sidecar alone.
	AgentInputFolder = "/var/run/opslog"
	// AgentTokenKey is the token's key in its Secret.
	AgentTokenKey = "token"
	// AgentRoleFile holds the pod's role label.
	AgentRoleFile = "role"
	// AgentEpochHeader carries the time at which the caller's epoch began, in Unix microseconds.
	AgentEpochHeader = "Opslog-Epoch"
)

// AgentName returns the name of the Secret, ServiceAccount, Role and RoleBinding of a workload's sidecars.
func AgentName(workload string) string { return workload + "-agent" }

// AccountSecretName returns the name of the Secret that holds a system account.
func AccountSecretName(workload, account string) string {
	return workload + "-account-" + strings.ToLower(strings.ReplaceAll(account, "_", "-"))
}
