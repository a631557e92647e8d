package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/opslog/opslog/test/sandbox/process"
)

// realNamespace is where the demo's pods are processes, and not simulated.
const realNamespace = "real"

func (d *demo) realEtcd(ctx context.Context) {
	var programs process.Programs
	agent, err := findProgram("opslog-agent")
	if err == nil {
		programs, err = process.Install(ctx, d.say, agent, "etcd")
	}
	if err != nil {
		d.say("\nSkipped: this needs micromamba and user namespaces (%v).", err)
		d.do(ctx.Err)
		return
	}
	node, err := process.Start(d.Sandbox, programs, realNamespace)
	if d.err = err; err != nil {
		return
	}
	defer node.Stop()

	// The members' addresses change with their pods.
	etcdctl := func(line, want string) error {
		pods, err := d.Pods(ctx, realNamespace, "meta")
		if err != nil {
			return err
		}
		var endpoints []string
		for _, pod := range pods {
			endpoints = append(endpoints, "https://"+pod.Status.PodIP+":2379")
		}
		// The certificate names the pods, and their names resolve only inside the node.
		flags := "--cert tls.crt --key tls.key --insecure-skip-tls-verify --endpoints " + strings.Join(endpoints, ",")
		out, err := d.command(ctx, programs.Path("etcd", "etcdctl"), flags+" "+line).CombinedOutput()
		fmt.Fprintf(d.out, "\n$ etcdctl %s\n%s", line, out)
		if err == nil && want != "" && string(out) != want {
			return fmt.Errorf("etcd holds %q", out)
		}
		return err
	}
	d.show(ctx, "kubectl", d.Kubectl, "create namespace "+realNamespace)
	d.show(ctx, "kubectl", d.Kubectl, "create -f examples/etcd.yaml -n "+realNamespace)
	d.verify(ctx, "three etcd processes have formed a cluster", func() error { return d.CheckRunning(ctx, realNamespace, "meta") })
	d.do(func() error { return d.saveCertificate(ctx) })
	d.do(func() error { return etcdctl("put greeting kept", "") })
	d.opslog(ctx, "cluster restart meta -n %s --auto-approve --wait", realNamespace)
	d.do(func() error { return etcdctl("get greeting --print-value-only", "kept\n") })
	d.say("checked: real etcd has kept its data")
	d.do(func() error { return etcdctl("member list", "") })
}

// saveCertificate puts what a client of etcd needs where the demo's commands run.
func (d *demo) saveCertificate(ctx context.Context) error {
	secret, err := d.Clientset.CoreV1().Secrets(realNamespace).Get(ctx, "meta-etcd-certificate", metav1.GetOptions{})
	if err != nil {
		return err
	}
	for name, data := range secret.Data {
		if err := os.WriteFile(filepath.Join(d.Dir, name), data, 0o600); err != nil {
			return err
		}
	}
	return nil
}
