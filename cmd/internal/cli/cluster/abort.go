package cluster

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/cmd/internal/cli/console"
	"github.com/opslog/opslog/events/link"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/executor/plan/control"
)

func abortCommand() *cobra.Command {
	var reason string
	cmd := &cobra.Command{
		Use:   "abort OP --reason TEXT",
		Short: "End an op where it stands, and free its place in the queue",
		Long: `End an op of any type where it stands, and free its place in the queue.

Nothing is rolled back: an edit that the op has made stays in the Cluster's spec,
and the pods go on to follow it. To stop a roll as well, pause the op first. To take
the edit back, use opslog undo afterwards, or opslog cluster cancel-ops instead.`,
		Example: `  opslog abort orders-restart-x7k2p --reason "INC-212: the node is gone for good"`,
	}
	cmd.Flags().StringVar(&reason, "reason", "", "why; it goes in the op's status and in the audit trail, with your name")
	addSiteFlags(cmd, true)
	cmd.PreRunE = func(*cobra.Command, []string) error {
		asked := map[string]string{apis.AnnotationAbort: reason}
		if reason = record.AbortReason(asked); reason == "" {
			return errors.New("abort needs --reason, which says why")
		}
		return control.Check(record.KindOpsRequest, asked)
	}
	return steer(cmd, func(s *steering) error { return s.abort(reason) })
}

func (s *steering) abort(reason string) error {
	if err := s.askToAbort(reason); err != nil {
		return err
	}
	unconfirmed, err := s.confirmed("Aborted", func(metav1.Condition) bool { return false })
	if apierrors.IsNotFound(err) {
		return s.report("The op has ended since, and was deleted. opslog why says how it ended.")
	} else if err != nil {
		return err
	}
	switch _, message := explain.Cause(s.op.Status); {
	case s.op.Status.Phase == opsv1.OpsAborted:
		return s.report(message)
	case s.op.Status.Phase.Final():
		return console.Failed(fmt.Errorf("OpsRequest %s ended %s before it could be aborted", s.op.Name, s.op.Status.Phase))
	}
	return s.report(unconfirmed.Message)
}

func (s *steering) askToAbort(reason string) error {
	if s.conn.site == nil {
		return s.annotate(apis.AnnotationAbort, reason)
	}
	command := link.Command{Verb: record.CommandAbort, UID: string(s.op.UID), Reason: reason}
	_, err := s.conn.site.send(s.cmd.Context(), s.op, s.op.Spec.ClusterName, command)
	return err
}
