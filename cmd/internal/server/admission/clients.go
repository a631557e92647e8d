package admission

import (
	"crypto/tls"
	"errors"
	"fmt"

	"k8s.io/client-go/util/cert"
)

// clients says who may call. A caller names the user itself, so whoever is let
// in can have any name sealed. That is never the default.
func (o Options) clients() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	switch {
	case o.CertDir == "":
		return nil, errors.New("--webhook-listen needs --webhook-certs, a folder with tls.crt and tls.key")
	case o.AnyClient == (o.ClientCA != ""):
		return nil, errors.New("whoever can call the webhook can have any name stamped: give either --webhook-client-ca, " +
			"or --webhook-any-client if the network lets only the API server reach it")
	case o.AnyClient:
		return config, nil
	}
	authorities, err := cert.NewPool(o.ClientCA)
	if err != nil {
		return nil, fmt.Errorf("--webhook-client-ca: %w", err)
	}
	config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, authorities
	return config, nil
}
