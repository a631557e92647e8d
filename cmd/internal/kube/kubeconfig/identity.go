package kubeconfig

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
)

const identifyTimeout = 5 * time.Second

// Identity tells one Kubernetes cluster from another.
type Identity struct {
	// UID is that of the Namespace kube-system, and is empty if that could not be read.
	UID string `json:"uid,omitempty"`
	// Endpoint is a digest of the API server's URL and certificate authority. One cluster may have several.
	Endpoint string `json:"endpoint,omitempty"`
}

// Identify returns the identity of the cluster that config reaches. With an error it still returns the endpoint.
func Identify(ctx context.Context, config *rest.Config) (Identity, error) {
	id := Identity{Endpoint: endpoint(config)}
	client, err := corev1client.NewForConfig(config)
	if err != nil {
		return id, err
	}
	ctx, cancel := context.WithTimeout(ctx, identifyTimeout)
	defer cancel()
	namespace, err := client.Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	if err != nil {
		return id, err
	}
	id.UID = string(namespace.UID)
	return id, nil
}

// Reaches reports whether config leads to this cluster, or says why that cannot be told.
// With the same endpoint it asks nothing, so it also answers while the API server does not.
func (id Identity) Reaches(ctx context.Context, config *rest.Config) (bool, error) {
	if id.Endpoint == endpoint(config) {
		return true, nil
	}
	if id.UID == "" {
		return false, fmt.Errorf("it uses another URL, and may not get the Namespace %s", metav1.NamespaceSystem)
	}
	other, err := Identify(ctx, config)
	return other.UID == id.UID, err
}

func endpoint(config *rest.Config) string {
	config = rest.CopyConfig(config)
	_ = rest.LoadTLSFiles(config) // A file that cannot be read fails the first request too.
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%s\n%s", strings.TrimSuffix(config.Host, "/"), config.CAData)))
}
