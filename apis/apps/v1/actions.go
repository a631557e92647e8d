package v1

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// LifecycleActions are the commands that the sidecar runs for a member.
type LifecycleActions struct {
	RoleProbe        *Probe  `json:"roleProbe,omitempty"`
	AvailableProbe   *Probe  `json:"availableProbe,omitempty"`
	Switchover       *Action `json:"switchover,omitempty"`
	MemberJoin       *Action `json:"memberJoin,omitempty"`
	MemberLeave      *Action `json:"memberLeave,omitempty"`
	DataDump         *Action `json:"dataDump,omitempty"`
	DataLoad         *Action `json:"dataLoad,omitempty"`
	AccountProvision *Action `json:"accountProvision,omitempty"`
	PostProvision    *Action `json:"postProvision,omitempty"`
	PreTerminate     *Action `json:"preTerminate,omitempty"`
	Readonly         *Action `json:"readonly,omitempty"`
	Readwrite        *Action `json:"readwrite,omitempty"`
	Reconfigure      *Action `json:"reconfigure,omitempty"`
}

// Action is one command or call. One of Exec, HTTP and GRPC is set.
type Action struct {
	Exec              *ExecAction           `json:"exec,omitempty"`
	HTTP              *HTTPAction           `json:"http,omitempty"`
	GRPC              *runtime.RawExtension `json:"grpc,omitempty"`
	TargetPodSelector TargetPodSelector     `json:"targetPodSelector,omitempty"`
	MatchingKey       string                `json:"matchingKey,omitempty"`
	// TargetShardSelector is Any or All, and goes only with an action of a ShardingDefinition.
	TargetShardSelector string `json:"targetShardSelector,omitempty"`
	// TimeoutSeconds is 30 if zero, and unlimited if negative.
	TimeoutSeconds int32        `json:"timeoutSeconds,omitempty"`
	RetryPolicy    *RetryPolicy `json:"retryPolicy,omitempty"`
	PreCondition   PreCondition `json:"preCondition,omitempty"`
	// NonBlocking asks that no caller wait for the action. KubeBlocks 1.2 adds it.
	NonBlocking bool `json:"nonBlocking,omitempty"`
}

// TargetAllShards is the TargetShardSelector that runs an action in every shard.
const TargetAllShards = "All"

// Probe is an action that the sidecar repeats.
type Probe struct {
	Action `json:",inline"`

	InitialDelaySeconds int32 `json:"initialDelaySeconds,omitempty"`
	PeriodSeconds       int32 `json:"periodSeconds,omitempty"`
	SuccessThreshold    int32 `json:"successThreshold,omitempty"`
	FailureThreshold    int32 `json:"failureThreshold,omitempty"`
}

// Period returns the time between two runs of the probe.
func (p *Probe) Period() time.Duration {
	return cmp.Or(max(0, time.Duration(p.PeriodSeconds)*time.Second), time.Minute)
}

// ExecAction is a command run inside the sidecar.
type ExecAction struct {
	Image string `json:"image,omitempty"`
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=array
	Env     []corev1.EnvVar `json:"env,omitempty"`
	Command []string        `json:"command,omitempty"`
	Args    []string        `json:"args,omitempty"`
	// Container names the container whose mounts the sidecar shares.
	Container         string            `json:"container,omitempty"`
	TargetPodSelector TargetPodSelector `json:"targetPodSelector,omitempty"`
	MatchingKey       string            `json:"matchingKey,omitempty"`
}

// HTTPAction is a request that the sidecar sends.
type HTTPAction struct {
	Port string `json:"port"`
	Host string `json:"host,omitempty"`
	// +kubebuilder:default=HTTP
	Scheme string `json:"scheme,omitempty"`
	// +kubebuilder:default="/"
	Path string `json:"path,omitempty"`
	// +kubebuilder:default=GET
	Method  string              `json:"method,omitempty"`
	Headers []corev1.HTTPHeader `json:"headers,omitempty"`
	Body    string              `json:"body,omitempty"`
}

// RetryPolicy says how a failed action is repeated.
type RetryPolicy struct {
	MaxRetries int `json:"maxRetries,omitempty"`
	// RetryInterval is in nanoseconds.
	RetryInterval int64 `json:"retryInterval,omitempty"`
	// RetryIntervalSeconds takes its place. KubeBlocks 1.1 adds it.
	RetryIntervalSeconds *int64 `json:"retryIntervalSeconds,omitempty"`
}

// Interval returns the least time between two tries, which is at most a day. The policy may be nil.
func (p *RetryPolicy) Interval() time.Duration {
	const day = 24 * 60 * 60
	switch {
	case p == nil:
		return 0
	case p.RetryIntervalSeconds != nil:
		return time.Duration(min(max(*p.RetryIntervalSeconds, 0), day)) * time.Second
	}
	return min(max(time.Duration(p.RetryInterval), 0), day*time.Second)
}

// TargetPodSelector chooses where an action runs. Empty means the pod concerned.
//
// +kubebuilder:validation:Enum=Any;All;Role;Ordinal
type TargetPodSelector string

// The target pod selectors.
const (
	TargetAny     TargetPodSelector = "Any"
	TargetAll     TargetPodSelector = "All"
	TargetRole    TargetPodSelector = "Role"
	TargetOrdinal TargetPodSelector = "Ordinal"
)

// PreCondition is the state that an action waits for.
type PreCondition string

// The preconditions.
const (
	PreConditionImmediately    PreCondition = "Immediately"
	PreConditionRuntimeReady   PreCondition = "RuntimeReady"
	PreConditionComponentReady PreCondition = "ComponentReady"
	PreConditionClusterReady   PreCondition = "ClusterReady"
)
