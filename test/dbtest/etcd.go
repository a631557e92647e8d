package dbtest

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// Etcd is a client of etcd's own JSON gateway. It keeps a connection until a call on it fails.
type Etcd struct {
	service, Scheme string
	HTTP            *http.Client
}

// connectEtcd uses the component's certificate, if its definition asks for one.
func connectEtcd(s *Site) Client {
	var secret corev1.Secret
	transport := &http.Transport{DialContext: s.DialContext}
	e := Etcd{s.workload(), "http", &http.Client{Transport: transport}}
	err := s.Get(s.workload()+"-certificate", &secret)
	if apierrors.IsNotFound(err) {
		return e
	}
	s.Must(err)
	certificate := secret.Data[corev1.TLSCertKey]
	e.Scheme, transport.TLSClientConfig = "https", s.mutualTLS(s.workload(), certificate, certificate, secret.Data[corev1.TLSPrivateKeyKey])
	return e
}

// connectStockEtcd uses the certificate that was issued to the component, if it has TLS.
func connectStockEtcd(s *Site) Client {
	transport := &http.Transport{DialContext: s.DialContext}
	e := Etcd{s.Service, "http", &http.Client{Transport: transport}}
	var secret corev1.Secret
	err := s.Get(s.workload()+"-tls-certs", &secret)
	if apierrors.IsNotFound(err) {
		return e
	}
	s.Must(err)
	member := fmt.Sprintf("%s.%s.%s.svc.cluster.local", s.Pod(0), s.Service, s.Namespace)
	e.Scheme, transport.TLSClientConfig = "https", s.mutualTLS(member, secret.Data["ca.pem"], secret.Data["cert.pem"], secret.Data["key.pem"])
	return e
}

func (s *Site) mutualTLS(server string, authority, certificate, key []byte) *tls.Config {
	pair, err := tls.X509KeyPair(certificate, key)
	s.Must(err)
	trusted := x509.NewCertPool()
	trusted.AppendCertsFromPEM(authority)
	return &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: trusted, ServerName: server}
}

func (e Etcd) call(ctx context.Context, host, path string, fields map[string]any, into any) error {
	body, err := json.Marshal(fields)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.Scheme+"://"+host+":2379/v3/"+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Close = host != e.service
	response, err := e.HTTP.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", path, response.Status)
	}
	return json.NewDecoder(response.Body).Decode(into)
}

func (e Etcd) write(ctx context.Context, key int) error {
	return e.call(ctx, e.service, "kv/put", map[string]any{"key": fmt.Append(nil, "k", key)}, new(any))
}

// Keys returns what one member holds.
func (e Etcd) Keys(ctx context.Context, pod string) (keys []int, err error) {
	var answer struct{ KVs []struct{ Key []byte } }
	err = e.call(ctx, pod, "kv/range", map[string]any{"key": []byte("k"), "range_end": []byte("l"), "serializable": true}, &answer)
	for _, kv := range answer.KVs {
		key, bad := strconv.Atoi(strings.TrimPrefix(string(kv.Key), "k"))
		keys, err = append(keys, key), errors.Join(err, bad)
	}
	return keys, err
}

// Get returns the value of a key, and how often it has been written.
func (e Etcd) Get(ctx context.Context, key string) (value string, writes int, err error) {
	var answer struct {
		KVs []struct {
			Value   []byte
			Version int `json:",string"`
		}
	}
	if err := e.call(ctx, e.service, "kv/range", map[string]any{"key": []byte(key)}, &answer); err != nil || len(answer.KVs) == 0 {
		return "", 0, err
	}
	return string(answer.KVs[0].Value), answer.KVs[0].Version, nil
}

func (e Etcd) members(ctx context.Context) (pods []string, leader string, err error) {
	var status struct{ Leader string }
	var list struct {
		Members []struct {
			ID, Name  string
			IsLearner bool
		}
	}
	err = errors.Join(e.call(ctx, e.service, "maintenance/status", map[string]any{}, &status), e.call(ctx, e.service, "cluster/member/list", map[string]any{}, &list))
	for _, m := range list.Members {
		if pods = append(pods, m.Name); m.IsLearner {
			err = errors.Join(err, fmt.Errorf("%s has no vote", m.Name))
		}
		if m.ID == status.Leader {
			leader = m.Name
		}
	}
	if err == nil && leader == "" {
		err = errors.New("there is no leader")
	}
	return pods, leader, err
}
