package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	opsv1alpha1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/test/sandbox"
	"github.com/opslog/opslog/test/sandbox/node"
)

const namespace = "default"

func (d *demo) createClusters(ctx context.Context) {
	d.show(ctx, "kubectl", d.Kubectl, "create -f examples")
	d.verify(ctx, "every pod is Ready", func() (err error) {
		for _, name := range []string{"meta", "docs", "queue", "orders"} {
			err = errors.Join(err, d.CheckRunning(ctx, namespace, name))
		}
		return err
	})
	d.opslog(ctx, "cluster list")
}

func (d *demo) scaleUp(ctx context.Context, cluster, component string) {
	mark, leader := d.Node.Mark(), d.Node.Leader(namespace, cluster, component)
	d.opslog(ctx, "cluster vscale %s --components %s --cpu 200m --memory 0.6Gi --force --auto-approve --wait", cluster, component)
	claim := fmt.Sprintf("3 pods run with 200m and 0.6Gi, two were always Ready, and %s went last, after a switchover", leader)
	d.verify(ctx, claim, func() error {
		pods, err := d.Pods(ctx, namespace, cluster)
		journal := d.Node.Journal().Since(mark).Cluster(namespace, cluster)
		return errors.Join(err, d.CheckRunning(ctx, namespace, cluster), sandbox.CheckResources(pods, "200m", "0.6Gi"),
			sandbox.CheckRoll(journal, podNames(cluster+"-"+component, 3), leader))
	})
}

func (d *demo) offlineAndBack(ctx context.Context) {
	const brokers = "queue-kafka-broker"
	for _, step := range []struct {
		verb, flag, claim string
		pods              int
	}{
		{"scale-in", "--offline-instances", "brokers 0 and 1 remain, and replicas is 2", 2},
		{"scale-out", "--online-instances", "broker 2 is Ready, and replicas is 3 again", 3},
	} {
		d.opslog(ctx, "cluster %s queue --components kafka-broker %s %s-2 --auto-approve --wait", step.verb, step.flag, brokers)
		d.verify(ctx, step.claim, func() error {
			return errors.Join(d.checkPods(ctx, "queue", podNames(brokers, step.pods)), d.CheckRunning(ctx, namespace, "queue"))
		})
	}
}

func (d *demo) stopAndStart(ctx context.Context) {
	before, err := d.Claims(ctx, namespace, "orders")
	d.do(func() error { return err })
	sameClaim := func() error {
		now, err := d.Claims(ctx, namespace, "orders")
		if err == nil && (len(now) != 1 || len(before) != 1 || now[0].UID != before[0].UID) {
			return errors.New("the claims have changed")
		}
		return err
	}
	d.opslog(ctx, "cluster stop orders --auto-approve --wait")
	d.verify(ctx, "the pod is gone and its claim is kept", func() error {
		return errors.Join(d.checkPods(ctx, "orders", nil), sameClaim())
	})
	d.opslog(ctx, "cluster start orders --wait")
	d.verify(ctx, "orders-mysql-0 is Ready on the same claim", func() error {
		return errors.Join(d.checkPods(ctx, "orders", podNames("orders-mysql", 1)), d.CheckRunning(ctx, namespace, "orders"), sameClaim())
	})
}

func (d *demo) explainStuckOp(ctx context.Context) {
	const op = "meta-restart"
	pods := podNames("meta-etcd", 3)
	mark, leader := d.Node.Mark(), d.Node.Leader(namespace, "meta", "etcd")
	victim := pods[slices.IndexFunc(pods, func(name string) bool { return name != leader })]
	fault := node.Fault{Kind: node.Unschedulable, Name: victim}

	d.say("\nThe simulated node now has no room for a new %s.", victim)
	d.do(func() error { return d.Node.SetFault(ctx, fault) })
	d.opslog(ctx, "cluster restart meta --name %s --auto-approve", op)
	d.verify(ctx, "the op is stuck", func() error {
		answer, err := d.command(ctx, d.binary, "why "+op+" -o json").Output()
		if err == nil && !strings.Contains(string(answer), `"Unschedulable"`) {
			return fmt.Errorf("opslog why says %s", answer)
		}
		return err
	})
	d.opslog(ctx, "why")

	d.say("\nThere is room again.")
	d.do(func() error { return d.Node.ClearFault(ctx, fault) })
	d.verify(ctx, "the op succeeded, and each pod was replaced once", func() error {
		var request opsv1alpha1.OpsRequest
		err := d.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: op}, &request)
		if err != nil || request.Status.Phase != "Succeed" {
			return cmp.Or(err, fmt.Errorf("%s is %s", op, request.Status.Phase))
		}
		return sandbox.CheckRoll(d.Node.Journal().Since(mark).Cluster(namespace, "meta"), pods, leader)
	})
	d.opslog(ctx, "timeline %s", op)
}

func (d *demo) checkPods(ctx context.Context, cluster string, want []string) error {
	pods, err := d.Pods(ctx, namespace, cluster)
	var names []string
	for _, pod := range pods {
		names = append(names, pod.Name)
	}
	if err == nil && !slices.Equal(names, want) {
		return fmt.Errorf("%s has pods %v, not %v", cluster, names, want)
	}
	return err
}

func podNames(prefix string, count int) []string {
	var names []string
	for i := range count {
		names = append(names, fmt.Sprintf("%s-%d", prefix, i))
	}
	return names
}
