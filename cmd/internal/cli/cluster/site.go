package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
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
		addSenderFlags(cmd, defaultLifetime)
	}
}

func addSenderFlags(cmd *cobra.Command, lifetime time.Duration) {
	flags := cmd.Flags()
	flags.String("sender-key", "", "through a hub, the file from opslog hub sender that signs the command (default $OPSLOG_SENDER_KEY)")
	flags.Duration("expires", lifetime, "through a hub, how long the command may wait for a site")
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
	// An unset shell variable must not send the op to the cluster of the kubeconfig.
	switch name := flagText(cmd, "site"); {
	case name == "":
		return nil, errors.New("--site is empty")
	case strings.Contains(name, ","):
		return nil, errors.New("--site takes several sites only with -l")
	}
	hub, err := openHub(cmd, kube)
	if err != nil {
		return nil, err
	}
	sites, err := connectSites(cmd, hub, []string{flagText(cmd, "site")}, namespaceAtSites(kube))
	if err != nil {
		return nil, err
	}
	c := sites[0]
	if sends := flags.Lookup("sender-key") != nil && flagText(cmd, "dry-run") != "client" && flagText(cmd, "plan") != "true"; sends {
		if err := c.site.prepare(); err != nil {
			return nil, err
		}
	}
	c.noteStale()
	return c, nil
}

// flagText returns a flag's value, or "" if cmd has no such flag.
func flagText(cmd *cobra.Command, name string) string {
	if flag := cmd.Flags().Lookup(name); flag != nil {
		return flag.Value.String()
	}
	return ""
}

func openHub(cmd *cobra.Command, kube *genericclioptions.ConfigFlags) (*client.Client, error) {
	switch {
	case cmd.Flags().Changed("server"):
		return nil, errors.New("--server names a Kubernetes API server here; with --site, name the hub with --hub")
	case cmd.Flags().Changed("hub") && flagText(cmd, "hub") == "":
		return nil, errors.New("--hub is empty")
	}
	return source.Hub(cmd, flagText(cmd, "hub"), kube, defaultRequestTimeout)
}

// namespaceAtSites leaves the kubeconfig's namespace aside, which is of some other cluster.
func namespaceAtSites(kube *genericclioptions.ConfigFlags) string {
	return cmp.Or(*kube.Namespace, metav1.NamespaceDefault)
}

// connectSites returns the named sites in that order, or with no names all that the hub follows.
func connectSites(cmd *cobra.Command, hub *client.Client, names []string, namespace string) (found []*connection, _ error) {
	at := func(site string) *client.Client {
		other := *hub
		other.Site = site
		return &other
	}
	sites, err := at("").Sites(cmd.Context())
	if err != nil {
		return nil, err
	}
	if !sites.Hub {
		return nil, errors.New("--site needs a hub, and that is an engine; name the hub with --hub")
	}
	if len(names) == 0 {
		unfollowed := func(s explain.Site) bool { return s.State == explain.SiteSetAside || s.State == explain.SiteRevoked }
		names = texts(slices.DeleteFunc(slices.Clone(sites.Items), unfollowed), func(s explain.Site) string { return s.Name })
	}
	for _, name := range names {
		i := slices.IndexFunc(sites.Items, func(s explain.Site) bool { return s.Name == name })
		if i < 0 {
			return nil, fmt.Errorf("site %q not found; opslog hub sites lists them", name)
		}
		found = append(found, &connection{site: &remoteSite{cmd: cmd, hub: at(name), Site: sites.Items[i]}, namespace: namespace})
	}
	if len(found) == 0 {
		return nil, errors.New("the hub follows no site")
	}
	return found, nil
}

func (c *connection) noteStale() {
	if s := c.site; s != nil && s.State != explain.SiteConnected {
		notef(s.cmd, "Site %s is %s (%s), so what the hub knows of it may be stale.", s.Name, s.State, s.Summary)
	}
}

// siteName is empty for a connection to Kubernetes.
func (c *connection) siteName() string {
	if c.site == nil {
		return ""
	}
	return c.site.Name
}

// A remoteSite is reached through a hub. Reads come from the hub's copy of its log, and writes become commands.
type remoteSite struct {
	explain.Site
	cmd      *cobra.Command
	hub      *client.Client
	signer   note.Signer
	lifetime time.Duration
}

// prepare readies the site for commands, by the flags of addSenderFlags.
func (r *remoteSite) prepare() (err error) {
	keyFile := cmp.Or(flagText(r.cmd, "sender-key"), os.Getenv("OPSLOG_SENDER_KEY"))
	r.lifetime, _ = r.cmd.Flags().GetDuration("expires")
	switch {
	case r.lifetime < time.Second || r.lifetime > link.MaxLifetime:
		return fmt.Errorf("--expires must be from 1s to %s", link.MaxLifetime)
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

// getFromHub leaves into as it is for a kind of which the log has only a summary. So it tells no more than that the object exists.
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
	if !row.Conversion.Full {
		return nil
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
	command := link.Command{Verb: record.CommandSubmit, Request: request}
	if isRollout(op) {
		command.Kind = record.KindOpsRollout
	}
	uid, err := r.send(ctx, op, cluster, command)
	op.SetUID(uid)
	return err
}

// send signs a command about op, and waits until the site's log says what became of it.
func (r *remoteSite) send(ctx context.Context, op metav1.Object, cluster string, command link.Command) (types.UID, error) {
	p, err := r.post(ctx, op, cluster, command)
	if err != nil {
		return "", err
	}
	if r.State != explain.SiteConnected {
		notef(r.cmd, "The hub keeps the command for the site, which runs it if it is back within %s.", r.lifetime)
	}
	return p.await(ctx)
}

// A parcel is a command that the hub has taken.
type parcel struct {
	link.Command
	hub  *client.Client
	sent client.Sent
}

// post signs a command about op, and leaves it with the hub.
func (r *remoteSite) post(ctx context.Context, op metav1.Object, cluster string, command link.Command) (*parcel, error) {
	command.Site, command.Log = r.Name, r.Log
	command.Cluster, command.Op = record.Key{Namespace: op.GetNamespace(), Name: cluster}, op.GetName()
	if command.Expires.IsZero() {
		command.Expires = time.Now().Add(r.lifetime).UTC()
	}
	signed, err := command.Sign(r.signer)
	if err != nil {
		return nil, err
	}
	p := &parcel{Command: command, hub: r.hub}
	p.sent, err = r.hub.Send(ctx, signed)
	if refusal, ok := errors.AsType[*client.Error](err); ok && refusal.Status < http.StatusInternalServerError {
		return nil, err
	} else if err != nil {
		return nil, p.unknown(err.Error())
	}
	return p, nil
}

func (p *parcel) unknown(why string) error {
	ask := fmt.Sprintf("opslog audit --site %s -n %s --where 'item.name == %q'", p.Site, p.Cluster.Namespace, p.Op)
	if p.Kind == record.KindOpsRollout {
		ask = fmt.Sprintf("opslog rollout status %s -n %s --site %s", p.Op, p.Cluster.Namespace, p.Site)
	}
	expires := p.Expires.Format(time.RFC3339)
	return console.Failed(fmt.Errorf("%s. The site runs the command only if it has it by %s; to find out: %s", why, expires, ask))
}

// await returns the UID of the object that the command was applied to.
func (p *parcel) await(ctx context.Context) (types.UID, error) {
	for ticks := time.Tick(hubPoll); time.Since(p.Expires) < deliveryGrace; {
		// A hub that restarts keeps the command, so an error here is no answer.
		switch d, _ := p.hub.Delivery(ctx, p.sent); d.Result {
		case record.DeliveryApplied:
			return types.UID(d.UID), nil
		case record.DeliveryRefused:
			return "", console.Failed(fmt.Errorf("site %s refused the command: %s: %s", p.Site, d.Reason, d.Detail))
		}
		select {
		case <-ctx.Done():
			if errors.Is(ctx.Err(), context.DeadlineExceeded) {
				return "", p.unknown("site " + p.Site + " has not answered yet")
			}
			return "", p.unknown("interrupted")
		case <-ticks:
		}
	}
	return "", p.unknown("the command has expired with no word from the site")
}

// siteFlag returns the flag with which a suggested command goes the same way, after a space, or nothing.
func (c *connection) siteFlag() string {
	if c.site == nil {
		return ""
	}
	return " --site " + c.site.Name
}
