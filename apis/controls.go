package apis

// The annotations that control ops. See docs/reference/controls.md.
const (
	// AnnotationPaused, "true" on an op, keeps it from starting another step.
	AnnotationPaused = "opslog.io/paused"
	// AnnotationRequireApproval, on a Cluster or an op, is ApprovalBeforeStart or ApprovalBeforeLeader.
	AnnotationRequireApproval = "opslog.io/require-approval"
	// AnnotationApprove, on an op, is the op's UID. Anything may follow a slash, so that it can be given again.
	AnnotationApprove = "opslog.io/approve"
	// AnnotationWindow, on a Cluster or an op, is a schedule such as "Sat,Sun 02:00-06:00 Europe/Berlin".
	AnnotationWindow = "opslog.io/window"
	// AnnotationSoak, on a Cluster or an op, is how long all members must have served before the next is disrupted.
	AnnotationSoak = "opslog.io/soak"
	// AnnotationIgnoreWindow, on an op, is the reason why neither a window nor a soak blocks it.
	AnnotationIgnoreWindow = "opslog.io/ignore-window"
	// AnnotationAbort, on an op, is the reason why it is to end where it stands. Nothing is rolled back.
	AnnotationAbort = "opslog.io/abort"
	// AnnotationNotBefore, on an op, is the date and time at which it joins the queue, such as "2027-03-06 02:00 Europe/Berlin".
	AnnotationNotBefore = "opslog.io/not-before"
	// AnnotationOutOfTurn, on a Cluster, is KIND/NAME@GENERATION of a definition.
	// The Cluster takes that version at once, and holds up no other.
	AnnotationOutOfTurn = "opslog.io/out-of-turn"
	// AnnotationNeedsPersonAfter, on a Cluster, says how long its waits may last, as in "20m, ImagePull=5m, NoRole=never".
	AnnotationNeedsPersonAfter = "opslog.io/needs-person-after"
	// AnnotationUndoOf, on an op, names the op that it reverses.
	AnnotationUndoOf = "opslog.io/undo-of"
)

// The values of AnnotationRequireApproval.
const (
	ApprovalBeforeStart  = "before-start"
	ApprovalBeforeLeader = "before-leader"
)
