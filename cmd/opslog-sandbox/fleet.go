package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/opslog/opslog/test/sandbox"
)

const fleetSender = "oncall"

// fleetOps holds the op that each site of the demo runs, and how its result is checked.
var fleetOps = []struct {
	site, example, cluster, command, claim string
	check                                  func(context.Context, *demo) error
}{
	{"eu-1", "etcd.yaml", "meta", "vscale meta --components etcd --cpu 200m --memory 0.6Gi", "3 pods run with 200m and 0.6Gi",
		func(ctx context.Context, d *demo) error {
			pods, err := d.Pods(ctx, namespace, "meta")
			return errors.Join(err, d.checkPods(ctx, "meta", podNames("meta-etcd", 3)), sandbox.CheckResources(pods, "200m", "0.6Gi"))
		}},
	{"us-1", "mongodb.yaml", "docs", "scale-out docs --components mongodb --replicas 1", "4 pods run",
		func(ctx context.Context, d *demo) error { return d.checkPods(ctx, "docs", podNames("docs-mongodb", 4)) }},
	{"ap-1", "mysql.yaml", "orders", "stop orders", "no pod is left",
		func(ctx context.Context, d *demo) error { return d.checkPods(ctx, "orders", nil) }},
}

func fleetCommand() *cobra.Command {
	var opts siteOptions
	var stay bool
	cmd := &cobra.Command{
		Use:   "fleet",
		Short: "Start a hub and three sites, run an op at each from the hub, and audit them",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if opts.binary, err = findProgram(cmp.Or(opts.binary, "opslog")); err != nil {
				return usageError{fmt.Errorf("find opslog (name it with --opslog): %w", err)}
			}
			f := &fleet{opts: opts, script: &script{out: cmd.OutOrStdout()}}
			defer func() { err = errors.Join(err, f.stop()) }()
			if err := f.play(cmd.Context()); err != nil || !stay {
				return err
			}
			fmt.Fprintf(f.out, "\nThe page is at %[1]s. Ctrl-C ends it all. In another terminal:\n"+
				"  export OPSLOG_SERVER=%[1]s OPSLOG_SENDER_KEY=%s\n", f.hub.URL, filepath.Join(f.desk.Dir, fleetSender+".key"))
			<-cmd.Context().Done()
			return nil
		},
	}
	opts.addFlags(cmd.Flags(), 300*time.Millisecond)
	cmd.Flags().BoolVar(&stay, "stay", false, "keep the fleet up afterwards")
	return cmd
}

// A fleet is a hub, and sites that each have a control plane of their own.
type fleet struct {
	opts siteOptions
	*script
	sites []*demo
	hub   *sandbox.Hub
	// desk runs commands against the hub.
	desk *demo
}

func (f *fleet) stop() (err error) {
	// The first site's sandbox also holds the hub.
	for _, site := range slices.Backward(f.sites) {
		err = errors.Join(err, site.stop())
	}
	return err
}

func (f *fleet) play(ctx context.Context) error {
	return f.run(ctx, []scene{
		{"Start three Kubernetes control planes and a hub", func(ctx context.Context) { f.err = f.start(ctx) }},
		{"Enrol the sites, and let them take one sender's commands", f.enrol},
		{"Run an op at each site from the hub", f.operate},
		{"Audit all sites in one query", f.audit},
		{"Replay and verify all logs at the hub", func(ctx context.Context) {
			f.desk.opslog(ctx, "replay -A")
			f.desk.opslog(ctx, "verify")
		}},
	})
}

func (f *fleet) start(ctx context.Context) (err error) {
	f.opts.noEngine = true
	for out := f.out; len(f.sites) < len(fleetOps); out = io.Discard {
		s, err := startSite(ctx, out, f.opts)
		if err != nil {
			return err
		}
		f.sites = append(f.sites, &demo{site: s, script: f.script})
	}
	first := f.sites[0].Sandbox
	f.hub, err = first.StartHub(ctx, sandbox.HubOptions{Binary: f.opts.binary, Data: filepath.Join(first.Dir, "opslog-hub")})
	if err != nil {
		return err
	}
	f.desk = &demo{site: &site{Sandbox: first, binary: f.opts.binary, engine: f.hub.Engine}, script: f.script}
	fmt.Fprintf(f.out, "The hub answers at %s, and takes sites at tls://%s.\n", f.hub.URL, f.hub.LeafAddress)
	return nil
}

func (f *fleet) enrol(ctx context.Context) {
	line := fmt.Sprintf("hub sender %[1]s --to %[1]s.key", fleetSender)
	fmt.Fprintf(f.out, "\n$ opslog %s > senders\n", line)
	public, err := f.desk.command(ctx, f.opts.binary, line).Output()
	senders := filepath.Join(f.desk.Dir, "senders")
	f.err = errors.Join(err, os.WriteFile(senders, public, 0o600))
	for i, op := range fleetOps {
		f.desk.opslog(ctx, "hub enrol %s", op.site)
		d := f.sites[i]
		f.do(func() (err error) {
			args := []string{"--hub", f.hub.LeafAddress, "--hub-credentials", filepath.Join(f.desk.Dir, op.site+".creds")}
			d.engine, err = d.StartEngine(ctx, sandbox.EngineOptions{Binary: f.opts.binary, Data: filepath.Join(d.Dir, "data"),
				Args: append(args, "--hub-senders", senders)})
			if err != nil {
				return err
			}
			if out, err := d.command(ctx, d.Kubectl, "create -f examples/"+op.example).CombinedOutput(); err != nil {
				return fmt.Errorf("create %s at %s: %w\n%s", op.cluster, op.site, err, out)
			}
			return nil
		})
	}
	f.say("")
	for i, op := range fleetOps {
		f.verify(ctx, fmt.Sprintf("Cluster %s runs at %s, and the hub has that log", op.cluster, op.site), func() error {
			return errors.Join(f.sites[i].CheckRunning(ctx, namespace, op.cluster), f.hub.CheckCaughtUp(ctx, f.sites[i].engine))
		})
	}
	f.desk.opslog(ctx, "hub sites")
}

func (f *fleet) operate(ctx context.Context) {
	for i, op := range fleetOps {
		f.desk.opslog(ctx, "cluster %s --site %s --sender-key %s.key --auto-approve --wait", op.command, op.site, fleetSender)
		f.verify(ctx, "at "+op.site+", "+op.claim, func() error { return op.check(ctx, f.sites[i]) })
	}
}

func (f *fleet) audit(ctx context.Context) {
	const query = "audit -A --actor hub:" + fleetSender
	f.desk.opslog(ctx, query)
	f.verify(ctx, "that is one op at each site, each succeeded, each with its verified sender", func() error {
		var page struct {
			Items []struct {
				Site, Phase string
				Verified    bool
			}
		}
		out, err := f.desk.command(ctx, f.opts.binary, query+" -o json").Output()
		if err := errors.Join(err, json.Unmarshal(out, &page)); err != nil {
			return err
		}
		var got, want []string
		for _, item := range page.Items {
			got = append(got, fmt.Sprint(item))
		}
		for _, op := range fleetOps {
			want = append(want, fmt.Sprintf("{%s Succeed true}", op.site))
		}
		if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
			return fmt.Errorf("it lists %v", got)
		}
		return nil
	})
}
