package model

import (
	"errors"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/opslog/opslog/events/record"
)

// review answers for the author of an OpsRollout.
func (w *World) review(step record.Step) *record.Failure {
	switch o := w.Get(step.Target); {
	case o == nil || o.UID != step.UID:
		return failure(errors.New("the OpsRollout is gone"))
	case w.Denies != nil && w.Denies(*step.Review):
		return &record.Failure{Class: record.FailureDenied, Message: "the API server says that they may not"}
	}
	return nil
}

// withAuthor returns the step that makes an op for an OpsRollout, with its secrets and the seal of its author.
func (w *World) withAuthor(step record.Step) (_ record.Step, err error) {
	if w.Converter != nil {
		if step.Body, err = w.Converter.Fill(step, step.Body); err != nil {
			return step, err
		}
	}
	var op unstructured.Unstructured
	if err := op.UnmarshalJSON(step.Body); err != nil {
		return step, err
	}
	stamps, err := w.summary.StampSender(record.KindOpsRequest, nil, &op, step.MadeFor.Author, w.now)
	if err != nil {
		return step, err
	}
	op.SetAnnotations(labels.Merge(op.GetAnnotations(), stamps))
	step.Body, err = op.MarshalJSON()
	return step, err
}
