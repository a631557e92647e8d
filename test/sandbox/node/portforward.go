package node

import (
	"io"
	"net"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"
)

// portForward is the kubelet's endpoint for pods/portforward. It reaches only a pod's
// sidecar, which is how KubeBlocks 1.1 calls an action when it does not run in a pod itself.
func (n *Node) portForward(w http.ResponseWriter, r *http.Request) {
	address := n.sidecarAddress(r.PathValue("namespace"), r.PathValue("pod"))
	if address == "" {
		http.Error(w, "the pod has no sidecar that runs", http.StatusNotFound)
		return
	}
	if _, err := httpstream.Handshake(r, w, []string{"portforward.k8s.io"}); err != nil {
		return // It has answered.
	}
	connection := spdy.NewResponseUpgrader().UpgradeResponse(w, r, func(stream httpstream.Stream, replied <-chan struct{}) error {
		go func() {
			<-replied
			forward(stream, address)
		}()
		return nil
	})
	if connection != nil {
		<-connection.CloseChan()
	}
}

func (n *Node) sidecarAddress(namespace, name string) string {
	pod, err := n.pods.Pods(namespace).Get(name)
	if err != nil {
		return ""
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if m := n.members[pod.UID]; m != nil && m.sidecar != nil {
		return net.JoinHostPort(m.ip, sidecarPort)
	}
	return ""
}

// forward copies a stream of data to and from an address. The caller sees any failure as the end of the stream.
func forward(stream httpstream.Stream, address string) {
	defer func() { _ = stream.Close() }()
	if h := stream.Headers(); h.Get(corev1.StreamType) != corev1.StreamTypeData || h.Get(corev1.PortHeader) != sidecarPort {
		return
	}
	sidecar, err := net.Dial("tcp4", address)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(sidecar, stream)
		_ = sidecar.Close()
	}()
	_, _ = io.Copy(stream, sidecar)
}
