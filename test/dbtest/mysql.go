package dbtest

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"github.com/go-sql-driver/mysql"
)

// MySQL writes as the provisioned account, through the Service that selects the primary.
type MySQL struct {
	site    *Site
	root    string
	service *sql.DB
}

func connectMySQL(s *Site) Client {
	m := MySQL{site: s, root: s.Password("root")}
	m.service = m.open(s.workload(), "app", s.Password("app"))
	s.T.Cleanup(func() { _ = m.service.Close() })
	_, err := m.service.ExecContext(s.T.Context(), "CREATE TABLE IF NOT EXISTS app.writes (id INT PRIMARY KEY)")
	s.Must(err)
	return m
}

func (m MySQL) open(host, user, password string) *sql.DB {
	config := mysql.NewConfig()
	config.Net, config.Addr, config.User, config.Passwd = "tcp", host+":3306", user, password
	config.DialFunc, config.Logger, config.InterpolateParams = m.site.DialContext, &mysql.NopLogger{}, true
	// A connection outlives a switchover, and must then be dropped.
	config.RejectReadOnly = true
	connector, err := mysql.NewConnector(config)
	m.site.Must(err)
	return sql.OpenDB(connector)
}

func (m MySQL) write(ctx context.Context, key int) error {
	_, err := m.service.ExecContext(ctx, "INSERT INTO app.writes VALUES (?)", key)
	return err
}

// Query returns one column of the rows that a member answers with.
func Query[T any](ctx context.Context, m MySQL, pod, text string, column int) (values []T, err error) {
	db := m.open(pod, "root", m.root)
	defer db.Close()
	rows, err := db.QueryContext(ctx, text)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	names, err := rows.Columns()
	for err == nil && rows.Next() {
		var value T
		into := slices.Repeat([]any{new(any)}, len(names))
		into[column] = &value
		err = rows.Scan(into...)
		values = append(values, value)
	}
	return values, errors.Join(err, rows.Err())
}

// Keys returns what one member holds.
func (m MySQL) Keys(ctx context.Context, pod string) ([]int, error) {
	return Query[int](ctx, m, pod, "SELECT id FROM app.writes", 0)
}

// members are the one writable server, and the replicas that it lists.
func (m MySQL) members(ctx context.Context) (pods []string, leader string, err error) {
	var writable []string
	for _, pod := range m.site.Pods(m.site.Database) {
		hosts, err := Query[string](ctx, m, pod.Name, "SELECT @@report_host FROM DUAL WHERE NOT @@read_only", 0)
		if err != nil {
			return nil, "", err
		}
		writable = append(writable, hosts...)
	}
	if len(writable) != 1 {
		return nil, "", fmt.Errorf("the writable servers are %v", writable)
	}
	replicas, err := Query[string](ctx, m, writable[0], "SHOW REPLICAS", 1)
	for _, host := range append(replicas, writable[0]) {
		pods = append(pods, PodOf(host))
	}
	return pods, PodOf(writable[0]), err
}
