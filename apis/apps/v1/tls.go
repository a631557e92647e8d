package v1

// TLSVolume says where a definition's containers find their certificate. A file with no name is left out.
type TLSVolume struct {
	VolumeName  string `json:"volumeName"`
	MountPath   string `json:"mountPath"`
	DefaultMode *int32 `json:"defaultMode,omitempty"`
	CAFile      string `json:"caFile,omitempty"`
	CertFile    string `json:"certFile,omitempty"`
	KeyFile     string `json:"keyFile,omitempty"`
}

// Issuer says where a component's certificate comes from.
type Issuer struct {
	// Name is IssuerKubeBlocks if empty.
	Name      string        `json:"name,omitempty"`
	SecretRef *TLSSecretRef `json:"secretRef,omitempty"`
}

// The issuers. With the first, the operator makes the certificate.
const (
	IssuerKubeBlocks   = "KubeBlocks"
	IssuerUserProvided = "UserProvided"
)

// TLSSecretRef names a user's Secret, and its keys for the authority, the certificate and the private key.
type TLSSecretRef struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace,omitempty"`
	CA        string `json:"ca,omitempty"`
	Cert      string `json:"cert,omitempty"`
	Key       string `json:"key,omitempty"`
}

// ShardingTLS says whether all shards share one certificate.
type ShardingTLS struct {
	Shared bool `json:"shared,omitempty"`
}
