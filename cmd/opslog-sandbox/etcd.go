package main

import (
	"cmp"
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

func (d *demo) realEtcd(ctx context.Context) error {
	var programs process.Programs
	agent, err := findProgram("opslog-agent")
	if err == nil {
		programs, err = process.Install(ctx, func(format string, args ...any) { fmt.Fprintf(d.out, format+"\n", args...) }, agent, "etcd")
	}
	if err != nil {
		fmt.Fprintf(d.out, "\nSkipped: this needs micromamba and user namespaces (%v).\n", err)
		return ctx.Err()
	}
	node, err := process.Start(d.Sandbox, programs, realNamespace)
	if err != nil {
		return err
	}
	defer node.Stop()

	// The members' addresses change with their pods.
	etcdctl := func(line string) (string, error) {
		pods, err := d.Pods(ctx, realNamespace, "meta")
		var endpoints []string
		for _, pod := range pods {
			endpoints = append(endpoints, "https://"+pod.Status.PodIP+":2379")
		}
		if err != nil {
			return "", err
		}
		// The certificate names the pods, and their names resolve only inside the node.
		flags := "--cert tls.crt --key tls.key --insecure-skip-tls-verify --endpoints " + strings.Join(endpoints, ",")
		out, err := d.command(ctx, programs.Path("etcd", "etcdctl"), flags+" "+line).CombinedOutput()
		fmt.Fprintf(d.out, "\n$ etcdctl %s\n%s", line, out)
		return string(out), err
	}
	for _, line := range []string{"create namespace " + realNamespace, "create -f examples/etcd.yaml -n " + realNamespace} {
		if err := d.show(ctx, "kubectl", d.Kubectl, line); err != nil {
			return err
		}
	}
	if err := d.verify(ctx, "three etcd processes have formed a cluster", func() error { return d.CheckRunning(ctx, realNamespace, "meta") }); err != nil {
		return err
	}
	if err := d.saveCertificate(ctx); err != nil {
		return err
	}
	if _, err := etcdctl("put greeting kept"); err != nil {
		return err
	}
	if err := d.opslog(ctx, "cluster restart meta -n %s --auto-approve --wait", realNamespace); err != nil {
		return err
	}
	if value, err := etcdctl("get greeting --print-value-only"); err != nil || value != "kept\n" {
		return cmp.Or(err, fmt.Errorf("etcd holds %q", value))
	}
	fmt.Fprintln(d.out, "checked: real etcd has kept its data")
	_, err = etcdctl("member list")
	return err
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
