package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	ctrlclient "sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/cmd/internal/cli/console"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain/printable"
)

// A steering is one command at work on one unfinished op.
type steering struct {
	cmd     *cobra.Command
	conn    *connection
	op      *opsv1.OpsRequest
	timeout time.Duration
}

func steer(cmd *cobra.Command, run func(*steering) error) *cobra.Command {
	kube, s := genericclioptions.NewConfigFlags(true), &steering{cmd: cmd, op: &opsv1.OpsRequest{}}
	kube.AddFlags(cmd.Flags())
	if cmd.Name() != "override" {
		cmd.Flags().DurationVar(&s.timeout, "timeout", 30*time.Second, "how long to wait for the engine to confirm; 0 does not wait")
	}
	cmd.Args = oneName("OpsRequest")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if s.conn, err = connectFor(cmd, kube); err != nil {
			return err
		}
		if err := s.conn.get(cmd.Context(), record.KindOpsRequest, opName(args[0]), s.op); err != nil {
			return err
		}
		if phase := s.op.Status.Phase; phase.Final() {
			return fmt.Errorf("OpsRequest %s is already %s", s.op.Name, phase)
		}
		return run(s)
	}
	return cmd
}

// opName takes what kubectl -o name prints, too.
func opName(arg string) string {
	if kind, name, found := strings.Cut(arg, "/"); found && strings.HasPrefix(strings.ToLower(kind), "op") {
		return name
	}
	return arg
}

func (s *steering) annotate(key, value string) error {
	return s.conn.annotate(s.cmd.Context(), record.KindOpsRequest, s.op, map[string]string{key: value})
}

// withdraw removes the annotation of a control, and waits until its condition no longer holds.
func (s *steering) withdraw(key, conditionType, done string) error {
	if err := s.annotate(key, ""); err != nil {
		return err
	}
	if _, err := s.confirmed(conditionType, func(c metav1.Condition) bool { return c.Status != metav1.ConditionTrue }); err != nil {
		return err
	}
	return s.report(done)
}

// confirmed waits until the op has a condition, which may be absent, that answers the request, or has ended.
func (s *steering) confirmed(conditionType string, answers func(metav1.Condition) bool) (condition metav1.Condition, err error) {
	if s.timeout <= 0 {
		return metav1.Condition{Message: "The request is on the op, and no engine has confirmed it yet."}, nil
	}
	err = wait.PollUntilContextTimeout(s.cmd.Context(), 200*time.Millisecond, s.timeout, true, func(ctx context.Context) (bool, error) {
		op := &opsv1.OpsRequest{}
		if err := s.conn.get(ctx, record.KindOpsRequest, s.op.Name, op); err != nil || op.UID != s.op.UID {
			return false, cmp.Or(ctx.Err(), err, errors.New("the op was deleted"))
		}
		s.op, condition = op, *cmp.Or(meta.FindStatusCondition(op.Status.Conditions, conditionType), &metav1.Condition{})
		return answers(condition) || op.Status.Phase.Final(), nil
	})
	if wait.Interrupted(err) {
		err = fmt.Errorf("the request is on OpsRequest %s, and no engine has confirmed it. %s", s.op.Name,
			cmp.Or(condition.Message, "Check that opslog runs in operate or standalone mode: KubeBlocks' own ops controller ignores it."))
	}
	return condition, console.Failed(err)
}

func (s *steering) report(text string) error {
	_, err := fmt.Fprintln(s.cmd.OutOrStdout(), printable.Line(fmt.Sprintf("OpsRequest %s (%s): %s", s.op.Name, stateOf(s.op), text)))
	return err
}

func pauseCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "pause OP", Short: "Let an op finish the step under way, and start no other"}
	return steer(cmd, func(s *steering) error {
		if err := s.annotate(apis.AnnotationPaused, "true"); err != nil {
			return err
		}
		answered := func(c metav1.Condition) bool { return c.Reason != "" && c.Reason != "Resumed" }
		switch c, err := s.confirmed(opsv1.ConditionPaused, answered); {
		case err != nil:
			return err
		case s.op.Status.Phase.Final():
			return console.Failed(fmt.Errorf("OpsRequest %s ended %s before it could be paused", s.op.Name, s.op.Status.Phase))
		case c.Status == metav1.ConditionFalse:
			return console.Failed(errors.Join(errors.New(c.Message), s.annotate(apis.AnnotationPaused, "")))
		default:
			return s.report(c.Message)
		}
	})
}

func resumeCommand() *cobra.Command {
	return steer(&cobra.Command{Use: "resume OP", Short: "Let a paused op go on"}, func(s *steering) error {
		if !record.Paused(s.op.Annotations) {
			return s.report("The op is not paused.")
		}
		return s.withdraw(apis.AnnotationPaused, opsv1.ConditionPaused, "The op is resumed.")
	})
}

func approveCommand() *cobra.Command {
	var autoApprove, revoke bool
	cmd := &cobra.Command{Use: "approve OP", Short: "Approve an op that another user submitted",
		Example: "  opslog plan orders-upgrade-x7k2p      # what it would do\n  opslog approve orders-upgrade-x7k2p"}
	cmd.Flags().BoolVar(&autoApprove, "auto-approve", false, "do not ask for confirmation")
	cmd.Flags().BoolVar(&revoke, "revoke", false, "withdraw the approval; steps that have not begun wait again")
	return steer(cmd, func(s *steering) error {
		if revoke {
			return s.withdraw(apis.AnnotationApprove, opsv1.ConditionApproved, "The approval is withdrawn.")
		}
		return s.approve(autoApprove)
	})
}

func (s *steering) approve(autoApprove bool) error {
	shown := s.op.DeepCopy()
	if !autoApprove {
		spec, err := yaml.Marshal(shown.Spec)
		if err != nil {
			return err
		}
		for line := range strings.Lines(string(spec)) {
			notef(s.cmd, "  %s", strings.TrimSuffix(line, "\n"))
		}
		if at := shown.Annotations[apis.AnnotationNotBefore]; at != "" {
			notef(s.cmd, "  not before: %s", at)
		}
		requester := cmp.Or(shown.Annotations[record.StampSubmitted], "an unknown user")
		if err := confirm(s.cmd, "Approve this request of "+requester, shown.Name); err != nil {
			return err
		}
	}
	// Only a change is stamped, so an approval that did not count is given again under another suffix.
	value := string(shown.UID)
	if shown.Annotations[apis.AnnotationApprove] != "" {
		value += "/" + shown.ResourceVersion
	}
	if len(shown.Annotations) == 0 {
		return console.Failed(fmt.Errorf("OpsRequest %s cannot be approved: "+
			"it was submitted without the webhook, so its requester is not verified", shown.Name))
	}
	// A test for null passes if there is no such annotation.
	var at any
	if text, scheduled := shown.Annotations[apis.AnnotationNotBefore]; scheduled {
		at = text
	}
	path := func(annotation string) string {
		return "/metadata/annotations/" + strings.ReplaceAll(annotation, "/", "~1")
	}
	patch, err := json.Marshal([]object{
		{"op": "test", "path": "/metadata/uid", "value": shown.UID},
		{"op": "test", "path": "/metadata/generation", "value": shown.Generation},
		{"op": "test", "path": path(apis.AnnotationNotBefore), "value": at},
		{"op": "add", "path": path(apis.AnnotationApprove), "value": value},
	})
	if err != nil {
		return err
	}
	err = s.conn.api.Patch(s.cmd.Context(), s.op, ctrlclient.RawPatch(types.JSONPatchType, patch))
	if err := s.conn.explain(record.KindOpsRequest, err); err != nil {
		return console.Failed(fmt.Errorf("OpsRequest %s, as you saw it, was not approved: %w", shown.Name, err))
	}
	if seal := record.StampApproved + record.SealSuffix; s.op.Annotations[seal] == shown.Annotations[seal] {
		return console.Failed(errors.New("the approval does not count: opslog's webhook did not stamp it; " +
			"approve again once the webhook runs"))
	}
	c, err := s.confirmed(opsv1.ConditionApproved, func(c metav1.Condition) bool { return c.Status == metav1.ConditionTrue })
	if err != nil {
		return err
	}
	return s.report(cmp.Or(c.Message, "The op has ended."))
}

func overrideCommand() *cobra.Command {
	var reason string
	var revoke bool
	cmd := &cobra.Command{Use: "override OP --reason TEXT", Short: "Let an op ignore windows and soaks, in an emergency",
		Example: `  opslog override orders-restart-x7k2p --reason "INC-212: the disk is filling"`}
	cmd.Flags().StringVar(&reason, "reason", "", "why; it goes in the audit trail with your name")
	cmd.Flags().BoolVar(&revoke, "revoke", false, "keep to windows and soaks again")
	cmd.MarkFlagsOneRequired("reason", "revoke")
	cmd.MarkFlagsMutuallyExclusive("reason", "revoke")
	return steer(cmd, func(s *steering) error {
		done := "The op ignores windows and soaks. It still needs any approval, and its turn in the queue."
		if revoke {
			done = "The op keeps to windows and soaks."
		} else if strings.TrimSpace(reason) == "" {
			return errors.New("--reason is empty")
		}
		if err := s.annotate(apis.AnnotationIgnoreWindow, reason); err != nil {
			return err
		}
		return s.report(done)
	})
}
