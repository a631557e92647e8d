package workload

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/layout"
)

// The annotations by which Prometheus finds an exporter.
const (
	annotationScrape       = "monitor.kubeblocks.io/scrape"
	annotationScrapePath   = "monitor.kubeblocks.io/path"
	annotationScrapePort   = "monitor.kubeblocks.io/port"
	annotationScrapeScheme = "monitor.kubeblocks.io/scheme"
)

// headlessScope ends the name of a definition's annotation that is meant for the headless Service.
const headlessScope = ".headless.its"

// headlessService gives the pods their DNS names.
func (its *instanceSet) headlessService() service {
	c := its.Component
	spec := its.p.selecting(appsv1.Service{}, map[string]string{apis.LabelComponent: its.Name})
	spec.ClusterIP, spec.PublishNotReadyAddresses, spec.Ports = corev1.ClusterIPNone, true, headlessPorts(c)
	annotations := map[string]string{}
	for key, value := range c.Def.Spec.Annotations {
		if name, scoped := strings.CutSuffix(key, headlessScope); scoped {
			annotations[name] = value
		}
	}
	// It has KubeBlocks' labels, which do not name the Cluster.
	return service{
		name: apis.HeadlessServiceName(its.Workload), spec: spec, op: its.demand.Op, labels: its.workloadLabels(),
		annotations: merged(annotations, scrapeAnnotations(c), map[string]string{record.AnnotationCluster: its.p.l.Cluster.Name}),
		optional:    []string{annotationScrape, annotationScrapePath, annotationScrapePort, annotationScrapeScheme},
	}
}

func headlessPorts(c *layout.Component) (ports []corev1.ServicePort) {
	for _, container := range c.Def.Spec.Runtime.Containers {
		if container.Name == disabledExporter(c) {
			continue
		}
		for _, port := range container.Ports {
			name, protocol := port.Name, cmp.Or(port.Protocol, corev1.ProtocolTCP)
			if slices.ContainsFunc(ports, func(p corev1.ServicePort) bool { return p.Port == port.ContainerPort && p.Protocol == protocol }) {
				continue
			}
			if name == "" || slices.ContainsFunc(ports, func(p corev1.ServicePort) bool { return p.Name == name }) {
				name = fmt.Sprintf("%s-%d", strings.ToLower(string(protocol)), port.ContainerPort)
			}
			target := intstr.FromInt32(port.ContainerPort)
			ports = append(ports, corev1.ServicePort{Name: name, Protocol: protocol, Port: port.ContainerPort, TargetPort: target})
		}
	}
	return ports
}

// scrapeAnnotations returns none unless the Cluster says disableExporter: false.
func scrapeAnnotations(c *layout.Component) map[string]string {
	exporter, disabled := c.Def.Spec.Exporter, c.Spec.DisableExporter
	if exporter == nil || disabled == nil || *disabled {
		return nil
	}
	port, containers := exporter.ScrapePort, c.Def.Spec.Runtime.Containers
	if i := slices.IndexFunc(containers, named(exporter.ContainerName)); i >= 0 {
		ports := containers[i].Ports
		if j := slices.IndexFunc(ports, func(p corev1.ContainerPort) bool { return port == "" || p.Name == port }); j >= 0 {
			port = strconv.Itoa(int(ports[j].ContainerPort))
		}
	}
	if port == "" {
		return nil
	}
	return map[string]string{
		annotationScrape: "true", annotationScrapePort: port,
		annotationScrapePath: cmp.Or(exporter.ScrapePath, "/metrics"), annotationScrapeScheme: cmp.Or(exporter.ScrapeScheme, "http"),
	}
}
