package vars

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/store/view"
)

// bindConnectionSecret follows the older field cluster, to the Secret that KubeBlocks made for each Cluster before 0.9.
func (r *resolver) bindConnectionSecret(ref appsv1.ServiceRef) (*offer, error) {
	if ref.Namespace != r.l.Cluster.Namespace {
		return nil, fmt.Errorf("serviceRef %s: Cluster %s %w", ref.Name, ref.Cluster, errOtherNamespace)
	}
	secret := ref.Cluster + "-conn-credential"
	r.follow(secret)
	offered := &offer{
		endpoint: secretKey(secret, "endpoint"), port: secretKey(secret, "port"),
		username: secretKey(secret, corev1.BasicAuthUsernameKey), password: secretKey(secret, corev1.BasicAuthPasswordKey),
	}
	offered.endpoint.credential, offered.port.credential = false, false
	return offered, nil
}

// otherCluster is one that a serviceRef selects.
type otherCluster struct {
	*resolver
	ref appsv1.ServiceRef
	key record.Key
}

func (r *resolver) bindCluster(ref appsv1.ServiceRef) (*offer, error) {
	selector, offered := ref.ClusterServiceSelector, &offer{}
	other := otherCluster{resolver: r, ref: ref, key: record.Key{Namespace: ref.Namespace, Name: selector.Cluster}}
	if account := selector.Credential; account != nil {
		if ref.Namespace != r.l.Cluster.Namespace {
			return nil, fmt.Errorf("serviceRef %s: Cluster %s %w", ref.Name, selector.Cluster, errOtherNamespace)
		}
		secret := view.AccountSecret(selector)
		r.follow(secret)
		if other.get(record.KindSecret, secret) == nil {
			other.await("Secret " + secret)
		}
		offered.username, offered.password = secretKey(secret, corev1.BasicAuthUsernameKey), secretKey(secret, corev1.BasicAuthPasswordKey)
	}
	if selector.Service != nil {
		other.offerService(selector.Service, offered)
	}
	if selector.PodFQDNs != nil {
		offered.podFQDNs = other.podFQDNs(selector.PodFQDNs)
	}
	return offered, nil
}

func (c otherCluster) get(kind record.Kind, name string) *record.Object {
	return c.l.View.Referent(record.Ref{Kind: kind, Namespace: c.key.Namespace, Name: name})
}

// await returns a value that is yet to come. The wait is on the Cluster that has the serviceRef.
func (c otherCluster) await(what string) *value {
	if c.get(record.KindCluster, c.key.Name) == nil {
		what = "Cluster " + c.key.Name
	}
	facts := wait.Facts{"serviceRef": c.ref.Name, "component": c.self.Name, "what": what, "in": c.key.Namespace}
	c.result.Waits = append(c.result.Waits, wait.ReferenceMissing.On(c.l.Object, time.Time{}, facts))
	return &value{pending: true}
}

func (c otherCluster) component(name string) *appsv1.ClusterComponentSpec {
	return view.ComponentSpec(record.As[appsv1.Cluster](c.get(record.KindCluster, c.key.Name)), name)
}

// domain returns what follows a Service's name in its FQDN.
func (c otherCluster) domain() string {
	return "." + c.key.Namespace + ".svc." + cmp.Or(c.l.View.Epoch.ClusterDomain, "cluster.local")
}

func (c otherCluster) offerService(selector *appsv1.ServiceSelector, offered *offer) {
	found, what := c.services(selector)
	if len(found.all) == 0 {
		pending := c.await(what)
		offered.endpoint, offered.host, offered.port = pending, pending, pending
		return
	}
	hosts, ports := found.hosts(""), found.ports(selector.Port)
	if c.key.Namespace != c.l.Cluster.Namespace {
		hosts = found.hosts(c.domain())
	}
	offered.host = text(hosts)
	switch {
	case ports == "":
		offered.endpoint = text(hosts)
	case len(found.all) > 1:
		offered.endpoint, offered.port = text(ports), text(ports)
	default:
		offered.endpoint, offered.port = text(hosts+":"+ports), text(ports)
	}
}

// services goes by those that exist. It also says what is missing if there are none.
func (c otherCluster) services(selector *appsv1.ServiceSelector) (found services, what string) {
	workload := apis.WorkloadName(c.key.Name, selector.Component)
	name, ofPods := apis.HeadlessServiceName(workload), false
	switch {
	case selector.Component == "":
		name = strings.TrimSuffix(c.key.Name+"-"+selector.Service, "-")
	case selector.Service != headless:
		spec := c.component(selector.Component)
		if spec == nil {
			return found, "the component " + workload
		}
		definition := c.l.View.Referent(record.Ref{Kind: record.KindComponentDefinition, Name: spec.ComponentDef})
		def := cmp.Or(record.As[appsv1.ComponentDefinition](definition), &appsv1.ComponentDefinition{})
		if name, ofPods = serviceName(def, workload, selector.Service); !ofPods {
			return found, fmt.Sprintf("the service %s of %s", selector.Service, workload)
		}
	}
	var all []service
	for _, o := range c.l.View.Referents(record.KindService, c.key) {
		if o.Name == name || ofPods && o.Labels[apis.LabelComponent] == selector.Component {
			all = append(all, service{name: o.Name, Service: *o.Service})
		}
	}
	return named(all, name), "Service " + name
}

func (c otherCluster) podFQDNs(selector *appsv1.PodFQDNsSelector) *value {
	workload, spec := apis.WorkloadName(c.key.Name, selector.Component), c.component(selector.Component)
	if spec == nil {
		return c.await("the component " + workload)
	}
	suffix := "." + apis.HeadlessServiceName(workload) + c.domain()
	if selector.Role != "" {
		var pods []*record.Object
		for _, pod := range c.l.View.Referents(record.KindPod, c.key) {
			if _, member := apis.ParseInstance(workload, pod.Name); member && pod.Labels[apis.LabelComponent] == selector.Component {
				pods = append(pods, pod)
			}
		}
		return listByRole(pods, selector.Role, suffix)
	}
	instances, err := apis.Instances(workload, spec.Replicas, spec.Instances, spec.OfflineInstances)
	if err != nil {
		return c.await("a valid spec for " + workload)
	}
	names := make([]string, len(instances))
	for i, instance := range instances {
		names[i] = instance.Name
	}
	return list(names, suffix)
}
