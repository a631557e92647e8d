package dbtest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"regexp"
	"strings"
	"time"

	"github.com/go-zookeeper/zk"
)

// zooKeeper keeps a session until a call on it fails.
type zooKeeper struct {
	site    *Site
	session *zk.Conn
}

func connectZooKeeper(s *Site) Client { return &zooKeeper{site: s} }

func (z *zooKeeper) open(host string) (*zk.Conn, error) {
	dial := func(network, _ string, timeout time.Duration) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(context.Background(), timeout)
		defer cancel()
		return z.site.DialContext(ctx, network, host+":2181")
	}
	// The library would look a name up for itself, so it gets an address that dial ignores.
	session, _, err := zk.Connect([]string{"127.0.0.1"}, 10*time.Second, zk.WithDialer(dial), zk.WithLogger(log.New(io.Discard, "", 0)))
	return session, err
}

func (z *zooKeeper) write(ctx context.Context, key int) (err error) {
	if z.session == nil {
		if z.session, err = z.open(z.site.Service); err != nil {
			return err
		}
	}
	stop := context.AfterFunc(ctx, z.session.Close)
	_, err = z.session.Create(fmt.Sprint("/", key), nil, 0, zk.WorldACL(zk.PermAll))
	if open := stop(); !open || err != nil {
		z.session.Close()
		z.session = nil
	}
	return err
}

func (z *zooKeeper) on(ctx context.Context, host string, call func(*zk.Conn) error) error {
	session, err := z.open(host)
	if err != nil {
		return err
	}
	defer session.Close()
	defer context.AfterFunc(ctx, session.Close)()
	return call(session)
}

// Keys returns what one member holds.
func (z *zooKeeper) Keys(ctx context.Context, pod string) ([]int, error) {
	var names []string
	err := z.on(ctx, pod, func(session *zk.Conn) error {
		children, _, err := session.Children("/")
		for _, name := range children {
			if name != "zookeeper" {
				names = append(names, name)
			}
		}
		return err
	})
	return numbers(names, err)
}

var configuredServer = regexp.MustCompile(`(?m)^server\.\d+=([^:]+):`)

func (z *zooKeeper) members(ctx context.Context) (pods []string, leader string, err error) {
	var config []byte
	err = z.on(ctx, z.site.Service, func(session *zk.Conn) (err error) {
		config, _, err = session.Get("/zookeeper/config")
		return err
	})
	for _, server := range configuredServer.FindAllStringSubmatch(string(config), -1) {
		pod := PodOf(server[1])
		status, failed := z.status(ctx, pod)
		if pods, err = append(pods, pod), errors.Join(err, failed); strings.Contains(status, "Mode: leader") {
			leader = pod
		}
	}
	if err == nil && leader == "" {
		err = errors.New("there is no leader")
	}
	return pods, leader, err
}

func (z *zooKeeper) status(ctx context.Context, pod string) (string, error) {
	conn, err := z.site.DialContext(ctx, "tcp", pod+":2181")
	if err != nil {
		return "", err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if _, err := io.WriteString(conn, "srvr"); err != nil {
		return "", err
	}
	answer, err := io.ReadAll(conn)
	return string(answer), err
}
