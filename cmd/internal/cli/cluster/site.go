package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/mod/sumdb/note"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/dynamic"

	"github.com/opslog/opslog/cmd/internal/cli/source"
	"github.com/opslog/opslog/cmd/internal/cli/term"
	"github.com/opslog/opslog/cmd/internal/client"
	"github.com/opslog/opslog/events/link"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain"
)

const (
	defaultLifetime = 10 * time.Minute
	hubPoll         = 200 * time.Millisecond
	// wordGrace lets the word on a command that ran at the last moment reach the hub.
	wordGrace = 3 * time.Second
	// maxGeneratedName is the API server's limit on a name that it generates.
	maxGeneratedName = 63
)

// addSiteFlags lets a verb go through a hub. It must get its connection from connectFor.
func addSiteFlags(cmd *cobra.Command, sends bool) {
	flags := cmd.Flags()
	flags.String("site", "", "go through the hub to this site, and not to Kubernetes")
	flags.String("hub", "", "with --site, the URL of the hub's HTTP API (default $OPSLOG_SERVER)")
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
	hub, err := source.Hub(text("hub"), defaultRequestTimeout)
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
	site := &remote{cmd: cmd, hub: hub, site: sites.Items[0]}
	if flags.Lookup("sender-key") != nil && text("dry-run") != "client" && text("plan") != "true" {
		if site.lifetime, _ = flags.GetDuration("expires"); site.lifetime < time.Second || site.lifetime > link.MaxLifetime {
			return nil, fmt.Errorf("--expires must be from 1s to %s", link.MaxLifetime)
		}
		if err := site.prepare(cmp.Or(text("sender-key"), os.Getenv("OPSLOG_SENDER_KEY"))); err != nil {
			return nil, err
		}
	}
	if site.site.State != explain.SiteConnected {
		notef(cmd, "Site %s is %s (%s), so what the hub knows of it may be stale.", hub.Site, site.site.State, site.site.Summary)
	}
	// The kubeconfig is of some other cluster, so its namespace means nothing here.
	return &connection{api: site, host: "the hub", namespace: cmp.Or(*kube.Namespace, metav1.NamespaceDefault), hub: hub}, nil
}

// remote stands in for a site's API server. Reads come from the hub's copy of its log, and writes become commands.
type remote struct {
	cmd      *cobra.Command
	hub      *client.Client
	site     explain.Site
	signer   note.Signer
	lifetime time.Duration
	// sentTo is the op that a command has been applied to.
	sentTo types.UID
}

func (r *remote) prepare(keyFile string) (err error) {
	switch {
	case r.site.State != explain.SiteConnected && r.site.State != explain.SiteSilent, r.site.Log == "":
		return fmt.Errorf("site %s takes no commands at present: %s: %s", r.site.Name, r.site.State, r.site.Summary)
	case !r.site.Commands:
		return fmt.Errorf("site %s has not opted in to commands: its engine needs --hub-senders", r.site.Name)
	case keyFile == "":
		return errors.New("a command must be signed: give --sender-key the file that opslog hub sender wrote")
	}
	r.signer, err = link.ReadSender(keyFile)
	return err
}

func (r *remote) Resource(resource schema.GroupVersionResource) dynamic.NamespaceableResourceInterface {
	return remoteResource{remote: r, resource: resource}
}

// remoteResource has only the methods that the verbs with --site call.
type remoteResource struct {
	dynamic.ResourceInterface
	*remote
	resource  schema.GroupVersionResource
	namespace string
}

func (r remoteResource) Namespace(namespace string) dynamic.ResourceInterface {
	r.namespace = namespace
	return r
}

func (r remoteResource) Create(ctx context.Context, op *unstructured.Unstructured, options metav1.CreateOptions, _ ...string) (*unstructured.Unstructured, error) {
	if len(options.DryRun) > 0 {
		return nil, errors.New("with --site, only --dry-run=client is possible")
	}
	// The name is chosen here, so that the site can tell whether it has made the op.
	if op = op.DeepCopy(); op.GetName() == "" {
		const suffix = 5
		op.SetName(fmt.Sprintf("%.*s%s", maxGeneratedName-suffix, op.GetGenerateName(), rand.String(suffix)))
		op.SetGenerateName("")
	}
	request, err := op.MarshalJSON()
	if err != nil {
		return nil, err
	}
	uid, err := r.send(ctx, op, link.Command{Verb: record.CommandSubmit, Request: request})
	op.SetUID(uid)
	return op, err
}

// Patch cancels, which is the only patch that the verbs make.
func (r remoteResource) Patch(ctx context.Context, name string, _ types.PatchType, patch []byte, _ metav1.PatchOptions, _ ...string) (*unstructured.Unstructured, error) {
	var asked struct {
		Metadata metav1.ObjectMeta
		Spec     struct{ Cancel bool }
	}
	if err := json.Unmarshal(patch, &asked); err != nil || !asked.Spec.Cancel {
		return nil, errors.New("a hub carries no change to an op but its cancellation")
	}
	op, err := r.Get(ctx, name, metav1.GetOptions{})
	if err == nil {
		_, err = r.send(ctx, op, link.Command{Verb: record.CommandCancel, UID: string(asked.Metadata.UID)})
	}
	return op, err
}

// send signs a command about op, and waits until the site's log says what became of it.
func (r remoteResource) send(ctx context.Context, op *unstructured.Unstructured, command link.Command) (types.UID, error) {
	cluster, _, _ := unstructured.NestedString(op.Object, "spec", "clusterName")
	command.Site, command.Log, command.Expires = r.site.Name, r.site.Log, time.Now().Add(r.lifetime).UTC()
	command.Cluster, command.Op = record.Key{Namespace: r.namespace, Name: cluster}, op.GetName()
	signed, err := command.Sign(r.signer)
	if err != nil {
		return "", err
	}
	// Its errors are not wrapped, since the callers would word them as an API server's.
	unknown := func(why string) error {
		return term.Failed(fmt.Errorf("%s. The site runs the command only if it has it by %s; to find out: opslog audit --site %s -n %s --where 'item.name == %q'",
			why, command.Expires.Format(time.RFC3339), command.Site, r.namespace, command.Op))
	}
	sent, err := r.hub.Send(ctx, signed)
	if refusal, ok := errors.AsType[*client.Error](err); ok && refusal.Status < http.StatusInternalServerError {
		return "", err
	} else if err != nil {
		return "", unknown(err.Error())
	}
	if r.site.State != explain.SiteConnected {
		notef(r.cmd, "The hub keeps the command for the site, which runs it if it is back within %s.", r.lifetime)
	}
	for ticks := time.Tick(hubPoll); time.Since(command.Expires) < wordGrace; {
		// A hub that restarts keeps the command, so an error here is no answer.
		switch d, _ := r.hub.Delivery(ctx, sent); d.Result {
		case record.DeliveryApplied:
			r.sentTo = types.UID(d.UID)
			return r.sentTo, nil
		case record.DeliveryRefused:
			return "", term.Failed(fmt.Errorf("site %s refused the command: %s: %s", command.Site, d.Reason, d.Detail))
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
	if c.hub == nil {
		return ""
	}
	return " --site " + c.hub.Site
}
