package databases

import (
	"crypto/tls"
	"errors"
	"net/http"
	"testing"

	"github.com/opslog/opslog/test/dbtest"
)

func TestEtcdRefusesStrangers(t *testing.T) {
	each(t, func(s *site) {
		s.Create(1)
		own := s.DB.(dbtest.Etcd)
		withoutCertificate := &http.Transport{DialContext: s.DialContext, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}} //nolint:gosec // A stranger has no authority to check by.
		get := func(client *http.Client, url string) error {
			request, err := http.NewRequestWithContext(s.T.Context(), http.MethodGet, url, nil)
			s.Must(err)
			response, err := client.Do(request)
			if err != nil {
				return err
			}
			defer response.Body.Close()
			if response.StatusCode != http.StatusOK {
				return errors.New(response.Status)
			}
			return nil
		}
		for _, port := range []string{"2379", "2380"} {
			address := "://" + s.Pod(0) + ":" + port + "/version"
			s.Must(get(own.HTTP, own.Scheme+address))
			for _, scheme := range []string{"http", "https"} {
				if get(&http.Client{Transport: withoutCertificate}, scheme+address) == nil {
					s.T.Errorf("%s answers a stranger", scheme+address)
				}
			}
		}
		if get(&http.Client{Transport: withoutCertificate}, "http://"+s.Pod(0)+":2381/version") == nil {
			s.T.Error("the port of the probe serves more than health and metrics")
		}
	}, "etcd")
}
