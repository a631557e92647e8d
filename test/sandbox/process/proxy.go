package process

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	discoverylisters "k8s.io/client-go/listers/discovery/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/opslog/opslog/test/sandbox"
)

// A proxy takes kube-proxy's place, for TCP. As there, a connection stays with its pod when the Service leads elsewhere.
type proxy struct {
	slices discoverylisters.EndpointSliceLister
	// routes holds the latest route of each address that is listened on.
	routes sync.Map
}

type route struct{ namespace, service, port string }

func startProxy(ctx context.Context, box *sandbox.Sandbox) error {
	factory := informers.NewSharedInformerFactory(box.Clientset, 0)
	p := &proxy{slices: factory.Discovery().V1().EndpointSlices().Lister()}
	_, err := factory.Core().V1().Services().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(obj any) { p.serve(ctx, obj.(*corev1.Service)) },
		UpdateFunc: func(_, obj any) { p.serve(ctx, obj.(*corev1.Service)) },
	})
	factory.Start(ctx.Done())
	return err
}

func (p *proxy) serve(ctx context.Context, service *corev1.Service) {
	if net.ParseIP(service.Spec.ClusterIP) == nil {
		return
	}
	for _, port := range service.Spec.Ports {
		to := route{service.Namespace, service.Name, port.Name}
		p.listen(ctx, fmt.Sprint(service.Spec.ClusterIP, ":", port.Port), to)
		if port.NodePort != 0 {
			p.listen(ctx, fmt.Sprint(NodeAddress, ":", port.NodePort), to)
		}
	}
}

func (p *proxy) listen(ctx context.Context, address string, to route) {
	if _, listening := p.routes.Swap(address, to); listening {
		return
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		slog.Warn("the process node cannot serve a Service", "service", to.service, "error", err)
		return
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			to, _ := p.routes.Load(address)
			go p.forward(client.(*net.TCPConn), to.(route))
		}
	}()
}

func (p *proxy) forward(client *net.TCPConn, to route) {
	defer client.Close()
	server, err := p.dial(to)
	if err != nil {
		return
	}
	defer server.Close()
	// However a copy ends, the other side learns of it by the close.
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.(*net.TCPConn).CloseWrite()
	}()
	_, _ = io.Copy(client, server)
}

func (p *proxy) dial(to route) (net.Conn, error) {
	found, err := p.slices.EndpointSlices(to.namespace).List(labels.SelectorFromSet(labels.Set{discoveryv1.LabelServiceName: to.service}))
	if err != nil {
		return nil, err
	}
	var ready []string
	for _, slice := range found {
		for _, port := range slice.Ports {
			for _, endpoint := range slice.Endpoints {
				if ptr.Deref(port.Name, "") == to.port && ptr.Deref(endpoint.Conditions.Ready, true) {
					ready = append(ready, fmt.Sprint(endpoint.Addresses[0], ":", *port.Port))
				}
			}
		}
	}
	if ready == nil {
		return nil, errors.New("the Service has no endpoint")
	}
	return net.DialTimeout("tcp", ready[rand.IntN(len(ready))], 5*time.Second)
}
