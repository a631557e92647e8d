package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	opslogv1 "github.com/opslog/opslog/apis/opslog/v1"
	"github.com/opslog/opslog/cmd/internal/cli/console"
	"github.com/opslog/opslog/cmd/internal/cli/kubeapi"
	"github.com/opslog/opslog/cmd/internal/cli/source"
	"github.com/opslog/opslog/cmd/internal/kube/kubelease"
	"github.com/opslog/opslog/events/link"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/opsrollout"
)

// submit is the rest of a verb that was given -l.
func (r *rollout) submit(f *requestFlags) error {
	if err := r.refusals(); err != nil {
		return err
	}
	if r.size() == 0 {
		notef(r.cmd, "Every Cluster that matches has this change already, so nothing was created.")
		return nil
	}
	r.show()
	manifests, err := r.manifests()
	if err = cmp.Or(err, r.check(manifests, f.dryRun)); err != nil {
		return err
	}
	if f.dryRun == "none" && !f.autoApprove {
		if err := r.confirm(); err != nil {
			return err
		}
		if err := r.checkSameMatch(); err != nil {
			return err
		}
	}
	if f.dryRun != "client" {
		if err := r.create(manifests, f.dryRun == "server"); err != nil {
			return err
		}
	}
	if f.dryRun == "none" && f.output == "" {
		err = r.announce()
	} else {
		printer := objectPrinter(cmp.Or(f.output, "yaml"))
		for _, manifest := range manifests {
			manifest.SetManagedFields(nil)
			err = cmp.Or(err, printer.PrintObj(manifest, r.cmd.OutOrStdout()))
		}
	}
	if err != nil || !f.wait {
		return err
	}
	return r.await(manifests, f.timeout)
}

func (r *rollout) announce() error {
	_, err := fmt.Fprintf(r.cmd.OutOrStdout(), "OpsRollout %[1]s created, you can view the progress:\n"+
		"\topslog rollout status %[1]s -n %[2]s%[3]s\n", r.name, r.namespace, r.parts[0].conn.hubFlag())
	return err
}

// check finds, before the user is asked, what would keep the rollout from being created or run.
func (r *rollout) check(manifests []*unstructured.Unstructured, dryRun string) error {
	if len(validation.IsDNS1123Subdomain(r.name)) > 0 || len(r.name) > validation.LabelValueMaxLength {
		return fmt.Errorf("%.80q cannot name a rollout: use up to 63 lower-case letters, digits, '-' and '.'", r.name)
	}
	for _, manifest := range manifests {
		if err := opsrollout.Check(typedRollout(manifest)); err != nil {
			return err
		}
	}
	if dryRun == "client" {
		return nil
	}
	ctx := r.cmd.Context()
	for i, p := range r.busy() {
		switch err := p.conn.get(ctx, record.KindOpsRollout, r.name, kubeapi.Object(record.KindOpsRollout)); {
		case err == nil:
			return fmt.Errorf("a rollout %s/%s exists%s; choose another --name", r.namespace, r.name, p.conn.atSite())
		case !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err):
			return err
		}
		if err := p.conn.checkRunsRollouts(ctx, manifests[i]); err != nil {
			return err
		}
		// The controls are the same in every op.
		first := p.changed()[0]
		if err := p.conn.in(first.Namespace).checkControlsOf(ctx, first.op); err != nil {
			return err
		}
	}
	return nil
}

// checkRunsRollouts keeps a rollout from lying unnoticed, to start on the day that an engine does.
func (c *connection) checkRunsRollouts(ctx context.Context, manifest *unstructured.Unstructured) error {
	if c.site != nil {
		const envelope = 4 << 10
		if encoded, err := manifest.MarshalJSON(); err != nil || len(encoded) > link.MaxCommandBytes-envelope {
			return cmp.Or(err, fmt.Errorf("the rollout%s is too large for a command of %d KiB; narrow -l", c.atSite(), link.MaxCommandBytes>>10))
		}
		return c.site.prepare()
	}
	switch engine, err := kubelease.RunningMode(ctx, c.leases, c.namespace); {
	case err == nil && engine.Mode == record.ModeObserve:
		return console.Failed(errors.New("nothing was created: opslog only observes here, and a rollout needs --mode operate or standalone"))
	case errors.Is(err, kubelease.ErrNoEngine):
		return console.Failed(fmt.Errorf("nothing was created: %w, and only opslog runs a rollout", err))
	case err != nil && !apierrors.IsForbidden(err):
		return fmt.Errorf("cannot tell whether an engine runs: %w", err)
	}
	tried, err := c.create(ctx, manifest, true)
	if err == nil && tried.GetAnnotations()[record.StampSubmitted] == "" {
		return console.Failed(errors.New("nothing was created: opslog's webhook does not answer, " +
			"and a rollout makes its ops only in the name of an author whom that has seen"))
	}
	return err
}

// create replaces each manifest with the object that was made of it.
func (r *rollout) create(manifests []*unstructured.Unstructured, dryRun bool) error {
	ctx, parts := r.cmd.Context(), r.busy()
	// The first site comes last, so that nothing starts until every other has its part and the hub has their releases.
	for i, p := range slices.Backward(parts) {
		created, err := p.conn.create(ctx, manifests[i], dryRun)
		if err == nil && i > 0 {
			err = p.conn.site.giveRelease(ctx, typedRollout(created))
		}
		if err != nil && len(parts) > 1 && !dryRun {
			return errors.Join(err, r.withdraw(parts[i:], manifests[i:]))
		} else if err != nil {
			return err
		}
		manifests[i] = created
	}
	if parts[0].conn.site != nil {
		// A command's result can reach the hub before its object does, and the next command should find that.
		s := r.span(manifests)
		_ = s.until(ctx, link.Timeout, func(l *leg) bool { return l.rollout != nil }) // It was created all the same.
	}
	return nil
}

// withdraw aborts the parts that may have been created. An abort is bound to the id, and so spares another rollout of the name.
func (r *rollout) withdraw(parts []*part, manifests []*unstructured.Unstructured) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.cmd.Context()), link.Timeout)
	defer cancel()
	var unreached []string
	for i, p := range parts {
		abort := link.Command{Verb: record.CommandAbort, Reason: "it could not be sent to every site", Expires: time.Now().Add(link.MaxLifetime)}
		if _, err := p.conn.site.postAbout(ctx, typedRollout(manifests[i]), abort); err != nil {
			unreached = append(unreached, p.conn.site.Name)
		}
	}
	if len(unreached) > 0 {
		return fmt.Errorf("the rollout may be left at %s; end it with: opslog rollout abort %s -n %s%s --reason TEXT",
			strings.Join(unreached, ", "), r.name, r.namespace, parts[0].conn.hubFlag())
	}
	return errors.New("the rollout is being aborted at the sites that have it")
}

// postAbout leaves a command with the hub that is bound to one rollout.
func (r *remoteSite) postAbout(ctx context.Context, rollout *opslogv1.OpsRollout, command link.Command) (*parcel, error) {
	command.Kind, command.ID, command.UID = record.KindOpsRollout, rollout.Spec.ID, string(rollout.UID)
	return r.post(ctx, rollout, "", command)
}

// giveRelease has the hub hold the command that starts a rollout here, until it has succeeded at the site before.
func (r *remoteSite) giveRelease(ctx context.Context, rollout *opslogv1.OpsRollout) error {
	release := link.Command{Verb: record.CommandRelease, After: rollout.Spec.After, Expires: time.Now().Add(link.MaxReleaseLifetime).UTC()}
	_, err := r.postAbout(ctx, rollout, release)
	return err
}

// typedRollout decodes a manifest that was made here.
func typedRollout(manifest *unstructured.Unstructured) *opslogv1.OpsRollout {
	rollout := &opslogv1.OpsRollout{}
	_ = decode(manifest, rollout) // Its fields came from the same type, and from ops that were decoded.
	return rollout
}

// hubFlag returns the flag with which a suggested command about a rollout goes the same way, after a space, or nothing.
func (c *connection) hubFlag() string {
	if c.site == nil {
		return ""
	}
	for _, name := range []string{"hub", "server"} {
		if url := flagText(c.site.cmd, name); url != "" && !strings.Contains(url, "@") {
			return " --hub " + source.ShellWord(url)
		}
	}
	return " --all-sites"
}
