package record

import (
	"encoding/json"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
)

// Decision is one run of the planner that changed something. It names all its
// inputs, so replaying it reads only those records.
type Decision struct {
	Cluster Key       `json:"cluster"`
	Basis   Basis     `json:"basis"`
	Now     time.Time `json:"now"`
	// Planner is the version of the planner that decided.
	Planner int `json:"planner"`
	Plan
}

// Basis lists the records that a view was made of, by what each one supplied.
type Basis struct {
	Epoch   uint64   `json:"epoch,omitempty"`
	Objects []uint64 `json:"objects,omitempty"`
	// States are the decisions in which the ops' states last changed.
	States []uint64 `json:"states,omitempty"`
	// Previous is the Cluster's decision before this one, and Outcomes are those of its steps.
	Previous uint64   `json:"previous,omitempty"`
	Outcomes []uint64 `json:"outcomes,omitempty"`
	// Former holds the definitions that the Cluster last ran with, if those among Objects differ.
	Former []uint64 `json:"former,omitempty"`
	// Referenced holds what the Cluster's serviceRefs select of other Clusters.
	Referenced []uint64 `json:"referenced,omitempty"`
	// Line is set while the Cluster waits for its turn to take them.
	Line *Line `json:"line,omitempty"`
	// Targets is the decision that fixed those of an OpsRollout, and Others are the latest decisions of some of them.
	Targets uint64   `json:"targets,omitempty"`
	Others  []uint64 `json:"others,omitempty"`
	// Failure says why no decision could be made from the rest.
	Failure string `json:"failure,omitempty"`
}

// All returns every record of the basis once, in rising order.
func (b Basis) All() []uint64 {
	all := slices.Concat([]uint64{0, b.Epoch, b.Previous, b.Targets}, b.Objects, b.States, b.Outcomes, b.Former, b.Referenced, b.Others)
	slices.Sort(all)
	return slices.Compact(all)[1:]
}

// Plan is what a planner decided.
type Plan struct {
	Steps []Step `json:"steps,omitempty"`
	// Ops holds the new state of each op whose state changed.
	Ops    []OpState `json:"ops,omitempty"`
	Memory Memory    `json:"memory,omitzero"`
	// Took holds the changes to definitions that apply to the Cluster from this decision on.
	Took []DefinitionChange `json:"took,omitempty"`
	// Targets is set in the one decision that fixes those of an OpsRollout.
	Targets []FixedTarget `json:"targets,omitempty"`
}

// Verb is the kind of call that a step makes.
type Verb string

// The verbs. Body is a manifest for create, a JSON patch for edit, a strategic
// merge patch for resize, a merge patch for patch, and either sort of patch for status.
const (
	VerbCreate Verb = "create"
	VerbEdit   Verb = "edit"
	VerbPatch  Verb = "patch"
	VerbResize Verb = "resize"
	VerbStatus Verb = "status"
	VerbDelete Verb = "delete"
	VerbRead   Verb = "read"
	VerbAction Verb = "action"
)

// Step is one call to Kubernetes or to a pod's sidecar.
type Step struct {
	Verb   Verb `json:"verb"`
	Target Ref  `json:"target"`
	// UID is the object that the step is meant for. Another under the same name is left alone.
	UID string `json:"uid,omitempty"`
	// Op is the UID of the op that the step serves, if any.
	Op      string          `json:"op,omitempty"`
	Why     string          `json:"why"`
	Body    json.RawMessage `json:"body,omitempty"`
	Action  *Action         `json:"action,omitempty"`
	Content *Content        `json:"content,omitempty"`
	Review  *Review         `json:"review,omitempty"`
	MadeFor *MadeFor        `json:"madeFor,omitempty"`
	// Expressions holds the vars that the step has placeholders for, by placeholder.
	Expressions map[string]Expression `json:"expressions,omitempty"`
	// Waits are those that a Cluster's status is to show. Body has a placeholder for the words of each key's.
	Waits map[string][]Wait `json:"waits,omitempty"`
}

// HasJSONPatch reports whether the body is a JSON patch, and not an object.
func (s Step) HasJSONPatch() bool { return len(s.Body) > 0 && s.Body[0] == '[' }

// Action is a lifecycle action. It may run more than once, so it names its
// exact subject. The executor derives the parameters; they are not recorded.
type Action struct {
	Name string `json:"name"`
	// Address is the host and port of the sidecar that runs it.
	Address        string `json:"address"`
	TimeoutSeconds int32  `json:"timeoutSeconds,omitempty"`
	// Subject is the pod that hands over, joins or leaves, or the shard that comes or goes.
	Subject   string `json:"subject"`
	Role      string `json:"role,omitempty"`
	Candidate string `json:"candidate,omitempty"`
	// Domain follows a pod's name in its FQDN.
	Domain string `json:"domain,omitempty"`
	// Account is a system account of the workload Subject, and Statement the definition's text that creates it.
	Account   string `json:"account,omitempty"`
	Statement string `json:"statement,omitempty"`
	// Change is set if the statement does something else.
	Change AccountChange `json:"change,omitempty"`
	// Partial says that more pods are to run it after this one.
	Partial bool `json:"partial,omitempty"`
	// NonBlocking asks the sidecar to answer at once. The same step later collects the result.
	NonBlocking bool `json:"nonBlocking,omitempty"`
	// RetryInterval is the least time between a failure and the next try.
	RetryInterval time.Duration  `json:"retryInterval,omitempty"`
	Components    *ComponentList `json:"components,omitempty"`
	// Vars are the definition's plain vars as they now resolve.
	Vars map[string]string `json:"vars,omitempty"`
	// StockVars name more of them, whose values KubeBlocks keeps in StockConfigMap.
	StockVars      []string `json:"stockVars,omitempty"`
	StockConfigMap string   `json:"stockConfigMap,omitempty"`
	// TokenSecret names the Secret whose token opslog-agent asks for. The agent
	// refuses an Epoch that began before one that it has seen.
	TokenSecret string    `json:"tokenSecret,omitempty"`
	Epoch       time.Time `json:"epoch,omitzero"`
}

// ComponentList tells a postProvision or a preTerminate action of its Cluster's components and shards.
type ComponentList struct {
	Cluster  string   `json:"cluster"`
	All      []string `json:"all"`
	Deleting []string `json:"deleting,omitempty"`
	// ScalingIn says that the action's own shard goes, and its sharding stays.
	ScalingIn bool `json:"scalingIn,omitempty"`
}

// Outcome is what one step did.
type Outcome struct {
	Cluster  Key    `json:"cluster"`
	Decision uint64 `json:"decision"`
	// Step is an index into that decision's steps.
	Step int `json:"step"`
	// Object is the target as the API server returned it or, after a failure,
	// as a live read found it.
	Object  *Object  `json:"object,omitempty"`
	Failure *Failure `json:"failure,omitempty"`
}

// Failure says why a step did not take effect, or is not known to have.
type Failure struct {
	Class   FailureClass `json:"class"`
	Message string       `json:"message,omitempty"`
}

// FailureClass sorts failures by what the planner should do next.
type FailureClass string

// The classes of failure.
const (
	// FailureStale means that the object was no longer as the view had it.
	FailureStale FailureClass = "stale"
	// FailureRefused means that the API server or the sidecar said no.
	FailureRefused FailureClass = "refused"
	// FailureUnreachable means that no answer came, so the step may have run.
	FailureUnreachable FailureClass = "unreachable"
	// FailureInterrupted means that the engine stopped before it recorded an outcome.
	FailureInterrupted FailureClass = "interrupted"
	// FailureInProgress means that an action which does not block has yet to end.
	FailureInProgress FailureClass = "inProgress"
)

// OpState is all that the engine knows of an op, beyond its request.
type OpState struct {
	UID  string `json:"uid"`
	Name string `json:"name"`
	// Status is what the OpsRequest's status shows, less the words of Shown, which wait.WordedState adds.
	Status opsv1.OpsRequestStatus `json:"status"`
	// Waits holds the root cause first.
	Waits []Wait `json:"waits,omitempty"`
	// Shown is the wait that the status tells of: in its Waiting condition, or as what an aborted op was waiting for.
	// NeedsPerson says that it has outlasted its reason's timeout.
	Shown       *Wait `json:"shown,omitempty"`
	NeedsPerson bool  `json:"needsPerson,omitempty"`
	// Ticket orders the ops of a Cluster by arrival.
	Ticket uint64 `json:"ticket,omitempty"`
	// Released is when the op left the queue, and Started when it passed validation.
	Released time.Time `json:"released,omitzero"`
	Started  time.Time `json:"started,omitzero"`
	// Halted is for how long controls blocked it after its start, not counting the time since HaltedSince.
	Halted      time.Duration `json:"halted,omitempty"`
	HaltedSince time.Time     `json:"haltedSince,omitzero"`
	// Held says that the op's edit was seen in the Cluster's spec.
	Held bool `json:"held,omitempty"`
	// Notes holds what one type of op has to remember.
	Notes map[string]string `json:"notes,omitempty"`
	// Observed says that another controller runs the op, and Status is a copy of its own.
	Observed bool `json:"observed,omitempty"`
	// Alarm says that the first wait deserves a Warning Event.
	Alarm bool `json:"alarm,omitempty"`
}

// Memory is what one decision hands to the next and no object shows. All of it
// can be lost with the log at the cost of, at most, a repeated action or a forgotten Hold.
type Memory struct {
	// ClusterUID is the Cluster that the memory is about.
	ClusterUID string                     `json:"clusterUID,omitempty"`
	Components map[string]ComponentMemory `json:"components,omitempty"`
	// Held is for the components and shards whose rolls are held beside KubeBlocks.
	Held map[string]HeldMemory `json:"held,omitempty"`
	// Attempts is keyed by what was attempted.
	Attempts map[string]Attempt `json:"attempts,omitempty"`
	Rollout  *Rollout           `json:"rollout,omitempty"`
	// Waits are the Cluster's own. Where KubeBlocks makes the pods, those that an op has too are left out.
	Waits []Wait `json:"waits,omitempty"`
	// Unsettled is since when it has had waits, or been between two of them.
	Unsettled time.Time `json:"unsettled,omitzero"`
	// Watched is the UID of a Cluster that KubeBlocks runs, once that has been looked at.
	Watched string `json:"watched,omitempty"`
	// Shown is the fingerprint of the waits that the Cluster's status is known to show.
	Shown string `json:"shown,omitempty"`
	// Propagation says, once it is known, whether the Cluster's deletion takes along what it owns.
	Propagation metav1.DeletionPropagation `json:"propagation,omitempty"`
	// OpsRollout is set in the decisions of one, which have besides only Attempts and Waits.
	OpsRollout *OpsRolloutState `json:"opsRollout,omitempty"`
}

// IsZero makes an empty map encode as a missing one does.
func (m Memory) IsZero() bool {
	if m.OpsRollout != nil {
		return false
	}
	return m.ClusterUID == "" && m.Watched == "" && m.Unsettled.IsZero() && len(m.Components)+len(m.Held)+len(m.Attempts)+len(m.Waits) == 0
}

// ComponentMemory tracks the members of one component or shard.
type ComponentMemory struct {
	Sharding string `json:"sharding,omitempty"`
	// KeepClaims is the retention policy last seen for the component's removal.
	KeepClaims bool `json:"keepClaims,omitempty"`
	// Booting holds from creation or a stop until every pod exists.
	Booting bool `json:"booting,omitempty"`
	// Shard is the state of a shard in its sharding.
	Shard   Standing            `json:"shard,omitempty"`
	Members map[string]Standing `json:"members,omitempty"`
	// Drained says that a shard which has left holds no data that the others lack.
	Drained bool `json:"drained,omitempty"`
	// Removals is keyed by the members that the spec no longer yields, and Newcomers had not joined when one of those began.
	Removals  map[string]Removal `json:"removals,omitempty"`
	Newcomers []string           `json:"newcomers,omitempty"`
	// Led lists the members that may hold writes which no other has, and HandingOver is the one that was asked for a switchover.
	Led         []string `json:"led,omitempty"`
	HandingOver string   `json:"handingOver,omitempty"`
	// Unvetted says that there may be data from before our time, so that no password can be made.
	// UnlabelledClaim is a claim of such data that is in no view.
	Unvetted        bool   `json:"unvetted,omitempty"`
	UnlabelledClaim string `json:"unlabelledClaim,omitempty"`
	// AccountChanges holds, by account, a change in the database that the account's Secret has yet to show.
	AccountChanges map[string]AccountChange `json:"accountChanges,omitempty"`
	// Accounts lists the system accounts that the database was told to create.
	Accounts []string `json:"accounts,omitempty"`
	Hold     *Hold    `json:"hold,omitempty"`
	// Done lists the postProvision and preTerminate actions that have succeeded.
	Done []string `json:"done,omitempty"`
	// Ran lists, for each action that is to run in several pods, those in which it has.
	Ran map[string][]string `json:"ran,omitempty"`
	// Unstarted says that no pod has ever run. It is kept only where there is a preTerminate action.
	Unstarted bool `json:"unstarted,omitempty"`
	// Emptied outlasts the rebuild that it comes from, until each member has left the database.
	Emptied []Emptied `json:"emptied,omitempty"`
	// Repairs is keyed by the name of a pod that has ended lately.
	Repairs map[string]Repair `json:"repairs,omitempty"`
	// Outdated holds the UID of each pod that a roll has yet to update, and Trials those that it has. Both are keyed by the pod's name.
	Outdated map[string]string `json:"outdated,omitempty"`
	Trials   map[string]Trial  `json:"trials,omitempty"`
	// Lowered names those of both whose memory limit the roll lowers.
	Lowered []string `json:"lowered,omitempty"`
	// Steady is since when every member has served, and Unsteady says that one does not. Both are kept only under a soak.
	Steady   time.Time `json:"steady,omitzero"`
	Unsteady bool      `json:"unsteady,omitempty"`
}

// Emptied is a member whose claims a rebuild in place has given up.
type Emptied struct {
	Member string `json:"member"`
	// Claims holds their UIDs.
	Claims []string `json:"claims,omitempty"`
	// Settled says that it has left the database since, or has a new claim.
	Settled bool `json:"settled,omitempty"`
}

// Repair counts the replacements of a pod that ended, since it last stayed well.
type Repair struct {
	// UID is the pod that ended, until another is seen under its name.
	UID string `json:"uid,omitempty"`
	// Successor is that other pod.
	Successor string `json:"successor,omitempty"`
	Count     int    `json:"count"`
	// Since and At are the times of the first replacement and of the latest.
	Since time.Time `json:"since"`
	At    time.Time `json:"at"`
	// Why is what the kubelet said of the last pod's end, if anything.
	Why string `json:"why,omitempty"`
}

// Standing is a member's state: whether the database counts a pod or a shard as its own.
type Standing string

// The states of a member.
const (
	// StandingNew has not been asked to join, so it need not leave.
	StandingNew Standing = "new"
	// StandingJoining and StandingLeaving were asked, with no success recorded.
	StandingJoining Standing = "joining"
	StandingLeaving Standing = "leaving"
	StandingMember  Standing = "member"
	StandingLeft    Standing = "left"
)

// Attempt is the latest result of a step that failed, or of an action.
type Attempt struct {
	Failure *Failure `json:"failure,omitempty"`
	// Failures counts the failures in a row, the first of them at Since.
	Failures int       `json:"failures,omitempty"`
	Since    time.Time `json:"since"`
	Last     time.Time `json:"last"`
	// Outcome is the record that reported the first such result.
	Outcome uint64 `json:"outcome"`
	// Running says that an action was in progress at Last. Failure is then that of the run before, if that failed.
	Running bool `json:"running,omitempty"`
}

// Removal is what was true of a member when the spec stopped asking for it.
type Removal struct {
	// Requested says that an op asks for it, or that the edit names or counts the member.
	Requested bool `json:"requested,omitempty"`
	// Led says that it was leading and serving, so that it can be expected to hand over.
	Led bool `json:"led,omitempty"`
	// Unjoined says that it had never been asked to join.
	Unjoined bool `json:"unjoined,omitempty"`
}
