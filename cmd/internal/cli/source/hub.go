package source

import (
	"cmp"
	"os"
	"time"

	"github.com/opslog/opslog/cmd/internal/api"
)

// Hub returns a client for a command whose --server is Kubernetes'. What url leaves open is as for any other command.
func Hub(url string, timeout time.Duration) (*api.Client, error) {
	client, err := api.NewClient(cmp.Or(url, os.Getenv("OPSLOG_SERVER"), defaultServer), timeout)
	if err != nil {
		return nil, err
	}
	return client, (&Flags{}).login(client)
}
