package apis

import (
	"cmp"
	"strings"
	"time"
)

// What the engine, the pods that it makes and opslog-agent agree on.
const (
	// AgentContainer is the sidecar. It has KubeBlocks' name, which kbcli and runbooks use.
	AgentContainer = "kbagent"
	// AgentLoader is the init container that fills a new member's volumes. It too has KubeBlocks' name.
	AgentLoader = "kbagent-worker"
	// AgentPort is where the sidecar listens, unless the database has taken that port.
	AgentPort = 3501
	// AgentFolder holds the agent's binary, in every container of the pod.
	AgentFolder = "/opslog"
	// AgentInputFolder holds the next files, in the sidecar alone.
	AgentInputFolder = "/var/run/opslog"
	// AgentTokenKey is the token's key in its Secret.
	AgentTokenKey = "token"
	// AgentPrivateKey, in the same Secret, is the random text that the pod's key is derived from.
	AgentPrivateKey = "agent-key"
	// AgentRoleFile holds the pod's role label, and AgentReportFile its AnnotationReportNumber.
	AgentRoleFile   = "role"
	AgentReportFile = "report"
	// These hold the pod's AnnotationData, AnnotationLoadFrom and AnnotationDumpTo, if its definition copies data.
	AgentDataFile     = "data"
	AgentLoadFromFile = "load-from"
	AgentDumpToFile   = "dump-to"
	// AgentKeyFlag, in the sidecar's command, says that the pod has a key of its own.
	// A pod's command cannot be changed, so nobody can talk a caller out of using the key.
	AgentKeyFlag = "--keyed"
	// AgentActionsEnv, in the sidecar, holds the definition's actions.
	AgentActionsEnv = "OPSLOG_ACTIONS"
	// AgentVarsEnv, in the sidecar, lists the definition's vars that a call may set.
	AgentVarsEnv = "OPSLOG_VARS"
	// AgentTestsEnv, in the sidecar, holds the tests of the availableProbe's output.
	AgentTestsEnv = "OPSLOG_OUTPUT_TESTS"
	// AgentInProgress is the error with which the sidecar says that an action has yet to end.
	AgentInProgress = "inProgress"
	// AgentEpochHeader carries the time at which the caller's epoch began, in Unix microseconds.
	AgentEpochHeader = "Opslog-Epoch"
)

// The reasons of the Events in which a sidecar reports a role, and anything else.
const (
	ReasonRoleProbe   = "roleProbe"
	ReasonAgentReport = "agentReport"
)

// The actions that the sidecar runs without a call from the engine, beside the role probe.
const (
	ActionAvailableProbe = "availableProbe"
	ActionDataDump       = "dataDump"
	ActionDataLoad       = "dataLoad"
)

// ActionTimeout returns how long a probe, or an action that blocks its caller, may run. A negative one asks for the longest.
func ActionTimeout(seconds int32) time.Duration {
	if seconds < 0 || seconds > 60 {
		return time.Minute
	}
	return time.Duration(cmp.Or(seconds, 30)) * time.Second
}

// AgentName returns the name of the ServiceAccount, Role and RoleBinding of a workload's
// sidecars, and of the Secret with the token of those that have no key.
func AgentName(workload string) string { return workload + "-agent" }

// AgentKeyName returns the name of the Secret with one pod's key and token.
func AgentKeyName(pod string) string { return pod + "-agent-key" }

// AccountSecretName returns the name of the Secret that holds a system account.
func AccountSecretName(workload, account string) string {
	return workload + "-account-" + strings.ToLower(strings.ReplaceAll(account, "_", "-"))
}
