package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/mod/sumdb/note"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	ctrlclient "sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/opslog/opslog/cmd/internal/cli/console"
	"github.com/opslog/opslog/cmd/internal/cli/source"
	"github.com/opslog/opslog/cmd/internal/client"
	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/link"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain"
)

const (
	defaultLifetime = 10 * time.Minute
	hubPoll         = 200 * time.Millisecond
	// deliveryGrace lets the result of a command that ran at the last moment reach the hub.
	deliveryGrace = 3 * time.Second
	// maxGeneratedName is the API server's limit on a name that it generates.
	maxGeneratedName = 63
)

// addSiteFlags lets a verb go through a hub. It must get its connection from connectFor.
func addSiteFlags(cmd *cobra.Command, sends bool) {
	flags := cmd.Flags()
	flags.String("site", "", "go through the hub to this site, and not to Kubernetes")
	flags.String("hub", "", "with --site, the hub: "+source.ServerHelp)
	if sends {
		flags.String("sender-key", "", "with --site, the file from opslog hub sender that signs the command (default $OPSLOG_SENDER_KEY)")
		flags.Duration("expires", defaultLifetime, "with --site, how long the command may wait for the site")
	}
}

// connectFor is connect for a verb that takes --site.
func connectFor(cmd *cobra.Command, kube *genericclioptions.ConfigFlags) (*connection, error) {
	flags := cmd.Flags()
	if !flags.Changed("site") {
		for _, name := range []string{"hub", "sender-key", "expires"} {
			if flags.Changed(name) {
				return nil, fmt.Errorf("--%s needs --site", name)
			}
		}
		return connect(kube)
	}
	text := func(name string) string {
		if flag := flags.Lookup(name); flag != nil {
			return flag.Value.String()
		}
		return ""
	}
	// An unset shell variable must not send the op to the cluster of the kubeconfig.
	if text("site") == "" {
		return nil, errors.New("--site is empty")
	}
	if flags.Changed("server") {
		return nil, errors.New("--server names a Kubernetes API server here; with --site, name the hub with --hub")
	}
	hub, err := source.Hub(cmd, text("hub"), kube, defaultRequestTimeout)
	if err != nil {
		return nil, err
	}
	hub.Site = text("site")
	sites, err := hub.Sites(cmd.Context())
	if err != nil {
		return nil, err
	}
	if len(sites.Items) != 1 {
		return nil, errors.New("--site needs a hub, and that is an engine; name the hub with --hub")
	}
	site := &remoteSite{cmd: cmd, hub: hub, Site: sites.Items[0]}
	if sends := flags.Lookup("sender-key") != nil && text("dry-run") != "client" && text("plan") != "true"; sends {
		if site.lifetime, _ = flags.GetDuration("expires"); site.lifetime < time.Second || site.lifetime > link.MaxLifetime {
			return nil, fmt.Errorf("--expires must be from 1s to %s", link.MaxLifetime)
		}
		if err := site.prepare(cmp.Or(text("sender-key"), os.Getenv("OPSLOG_SENDER_KEY"))); err != nil {
			return nil, err
		}
	}
	if site.State != explain.SiteConnected {
		notef(cmd, "Site %s is %s (%s), so what the hub knows of it may be stale.", hub.Site, site.State, site.Summary)
	}
	// The kubeconfig is of some other cluster, so its namespace means nothing here.
	return &connection{site: site, namespace: cmp.Or(*kube.Namespace, metav1.NamespaceDefault)}, nil
}

// A remoteSite is reached through a hub. Reads come from the hub's copy of its log, and writes become commands.
type remoteSite struct {
	explain.Site
	cmd      *cobra.Command
	hub      *client.Client
	signer   note.Signer
	lifetime time.Duration
}

func (r *remoteSite) prepare(keyFile string) (err error) {
	switch {
	case r.State != explain.SiteConnected && r.State != explain.SiteSilent, r.Log == "":
		return fmt.Errorf("site %s takes no commands at present: %s: %s", r.Name, r.State, r.Summary)
	case !r.Commands:
		return fmt.Errorf("site %s has not opted in to commands: its engine needs --hub-senders", r.Name)
	case keyFile == "":
		return errors.New("a command must be signed: give --sender-key the file that opslog hub sender wrote")
	}
	r.signer, err = link.ReadSender(keyFile)
	return err
}

func (c *connection) getFromHub(ctx context.Context, kind record.Kind, name string, into ctrlclient.Object) error {
	ref, row := record.Ref{Kind: kind, Namespace: c.namespace, Name: name}, kinds.Get(kind)
	if row.ClusterScoped {
		ref.Namespace = ""
	}
	found, err := c.site.hub.Objects(ctx, ref)
	if err != nil {
		return err
	}
	if len(found.Items) != 1 || found.Items[0].Gone {
		return c.explain(kind, apierrors.NewNotFound(row.GVR().GroupResource(), name))
	}
	return json.Unmarshal(found.Items[0].Manifest, into)
}

// submit gives op the name and the UID that it has at the site.
func (r *remoteSite) submit(ctx context.Context, op *unstructured.Unstructured) error {
	// The name is chosen here, so that the site can tell whether it has made the op.
	if op.GetName() == "" {
		const suffix = 5
		op.SetName(fmt.Sprintf("%.*s%s", maxGeneratedName-suffix, op.GetGenerateName(), rand.String(suffix)))
		op.SetGenerateName("")
	}
	request, err := op.MarshalJSON()
	if err != nil {
		return err
	}
	cluster, _, _ := unstructured.NestedString(op.Object, "spec", "clusterName")
	uid, err := r.send(ctx, op, cluster, link.Command{Verb: record.CommandSubmit, Request: request})
	op.SetUID(uid)
	return err
}

// send signs a command about op, and waits until the site's log says what became of it.
func (r *remoteSite) send(ctx context.Context, op metav1.Object, cluster string, command link.Command) (types.UID, error) {
	command.Site, command.Log, command.Expires = r.Name, r.Log, time.Now().Add(r.lifetime).UTC()
	command.Cluster, command.Op = record.Key{Namespace: op.GetNamespace(), Name: cluster}, op.GetName()
	signed, err := command.Sign(r.signer)
	if err != nil {
		return "", err
	}
	unknown := func(why string) error {
		audit := fmt.Sprintf("opslog audit --site %s -n %s --where 'item.name == %q'", command.Site, op.GetNamespace(), command.Op)
		expires := command.Expires.Format(time.RFC3339)
		return console.Failed(fmt.Errorf("%s. The site runs the command only if it has it by %s; to find out: %s", why, expires, audit))
	}
	sent, err := r.hub.Send(ctx, signed)
	if refusal, ok := errors.AsType[*client.Error](err); ok && refusal.Status < http.StatusInternalServerError {
		return "", err
	} else if err != nil {
		return "", unknown(err.Error())
	}
	if r.State != explain.SiteConnected {
		notef(r.cmd, "The hub keeps the command for the site, which runs it if it is back within %s.", r.lifetime)
	}
	for ticks := time.Tick(hubPoll); time.Since(command.Expires) < deliveryGrace; {
		// A hub that restarts keeps the command, so an error here is no answer.
		switch d, _ := r.hub.Delivery(ctx, sent); d.Result {
		case record.DeliveryApplied:
			return types.UID(d.UID), nil
		case record.DeliveryRefused:
			return "", console.Failed(fmt.Errorf("site %s refused the command: %s: %s", command.Site, d.Reason, d.Detail))
		}
		select {
		case <-ctx.Done():
			return "", unknown("interrupted")
		case <-ticks:
		}
	}
	return "", unknown("the command has expired with no word from the site")
}

// siteFlag returns the flag with which a suggested command goes the same way, after a space, or nothing.
func (c *connection) siteFlag() string {
	if c.site == nil {
		return ""
	}
	return " --site " + c.site.Name
}
