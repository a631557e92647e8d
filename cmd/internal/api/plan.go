package api

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/executor/dryrun"
	"github.com/opslog/opslog/executor/explain"
)

func (s *server) planOp(q *query) (any, error) { return s.planNamed(q) }

func (s *server) planRequest(q *query) (any, error) { return s.planBody(q) }

func (s *server) tenantPlanOp(q *query) (any, error) {
	return s.planNamed(q, staysInNamespace, s.notOfFormerCluster)
}

func (s *server) tenantPlanRequest(q *query) (any, error) {
	return s.planBody(q, staysInNamespace, s.notOfFormerCluster)
}

// staysInNamespace refuses a restore from elsewhere, since its plan tells of the Backup.
func staysInNamespace(op *opsv1.OpsRequest) error {
	if restore := op.Spec.Restore; restore != nil && restore.BackupNamespace != "" && restore.BackupNamespace != op.Namespace {
		return fmt.Errorf("%w: a restore from another namespace is planned only for those who may list OpsRequests in every namespace", errForbidden)
	}
	return nil
}

func (s *server) planNamed(q *query, checks ...dryrun.Check) (any, error) {
	clock := q.clock(s)
	if q.err != nil {
		return nil, q.err
	}
	return dryrun.OfOp(q.request.Context(), s.Views, q.subject(), clock, checks...)
}

func (s *server) planBody(q *query, checks ...dryrun.Check) (any, error) {
	body, err := io.ReadAll(io.LimitReader(q.request.Body, dryrun.MaxRequestBytes+1))
	q.check("the body", err)
	clock, namespace := q.clock(s), q.subject().Namespace
	if q.err != nil {
		return nil, q.err
	}
	return dryrun.OfRequest(q.request.Context(), s.Views, namespace, body, clock, checks...)
}

func (s *server) undo(q *query) (any, error) {
	clock, options := q.clock(s), dryrun.UndoOptions{Force: q.flag("force"), Annotations: map[string]string{}}
	for _, pair := range q.values["annotation"] {
		key, value, _ := strings.Cut(pair, "=")
		options.Annotations[key] = value
	}
	if q.err != nil {
		return nil, q.err
	}
	return dryrun.Reverse(q.request.Context(), s.Views, q.subject(), options, clock)
}

// PlanOp plans what is left of an unfinished op.
func (c *Client) PlanOp(ctx context.Context, subject explain.Subject) (dryrun.Plan, error) {
	return call[dryrun.Plan](ctx, c, "plan", c.about(subject), nil)
}

// PlanRequest plans an OpsRequest that has not been submitted.
func (c *Client) PlanRequest(ctx context.Context, namespace string, manifest map[string]any) (dryrun.Plan, error) {
	body, err := json.Marshal(manifest)
	if err != nil {
		return dryrun.Plan{}, err
	}
	return call[dryrun.Plan](ctx, c, "plan", c.about(explain.Subject{Namespace: namespace}), body)
}

// Undo returns the op that would reverse another. It submits nothing.
func (c *Client) Undo(ctx context.Context, subject explain.Subject, force bool, annotations map[string]string) (dryrun.Undo, error) {
	values := c.about(subject)
	set(values, "force", force)
	for key, value := range annotations {
		values.Add("annotation", key+"="+value)
	}
	return call[dryrun.Undo](ctx, c, "undo", values, nil)
}
