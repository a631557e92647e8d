package redact_test

import (
	"io/fs"
	"strings"
	"testing"

	"github.com/opslog/opslog/deploy"
	"github.com/opslog/opslog/events/convert"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/redact"
	"github.com/opslog/opslog/test/credentials"
)

func TestScrubKnowsThePrintedForms(t *testing.T) {
	cv := convert.New(nil)
	for _, form := range credentials.Forms {
		for _, password := range []string{"hunter2", "Zq8xW1pLm4Rt", "s3cr3t!#pA55", "9fX-a_Q.k7"} {
			for _, around := range []string{"%", "exit status 1\n%\nbye"} {
				text := strings.Replace(around, "%", credentials.Print(form, password), 1)
				got := cv.Scrub(text)
				if strings.Contains(got, password[:4]) || strings.Contains(got, password[len(password)-4:]) {
					t.Errorf("%q became %q", text, got)
				}
				if again := cv.Scrub(got); again != got {
					t.Errorf("%q became %q, and then %q", text, got, again)
				}
			}
		}
	}
}

func TestScrubTakesTheWholeValue(t *testing.T) {
	// These are put together here so that no scanner takes this file for a leak.
	token, jwt := "ghp"+"_0hide1HIDE2hide3HIDE4hide5HIDE6hide7", "eyJ"+"hbGciOiJIUzI1NiJ9x1.eyJzdWIiOiJoaWRlMTIzIn0.hide1hide2hide3"
	for text, want := range map[string]string{
		`mysql --password=hide -h db`:                                   `mysql --password=[redacted] -h db`,
		`mysql --password hide -h db`:                                   `mysql --password [redacted] -h db`,
		`mysql -uroot -p'hide me' -h db`:                                `mysql -uroot -p[redacted] -h db`,
		"password = hide me too\nport = 1":                              "password = [redacted]\nport = 1",
		"password hide":                                                 "password [redacted]",
		`requirepass hide`:                                              `requirepass [redacted]`,
		`bad password: hide, try again`:                                 `bad password: [redacted] try again`,
		`IDENTIFIED BY 'it''s hide' failed`:                             `IDENTIFIED BY [redacted] failed`,
		`{"password":"hi\"de me","port":1}`:                             `{"password":[redacted],"port":1}`,
		`"{\"password\":\"hide me\",\"port\":1}"`:                       `"{\"password\":[redacted],\"port\":1}"`,
		`PASSWORD="hide me, cut sho`:                                    `PASSWORD=[redacted]`,
		`mysql --password secret`:                                       `mysql --password [redacted]`,
		`password: secret`:                                              `password: [redacted]`,
		`pin=1234`:                                                      `pin=[redacted]`,
		`postgres://app:hi/de@me@db:5432/x`:                             `postgres://[redacted]@db:5432/x`,
		"user app on >hide ~* +@all":                                    "user app on >[redacted] ~* +@all",
		"clone failed with " + token + " twice":                         "clone failed with [redacted] twice",
		"rejected " + jwt + " twice":                                    "rejected [redacted] twice",
		"-----BEGIN RSA PRIVATE KEY-----\nhide\nhide":                   "-----BEGIN RSA PRIVATE KEY-----[redacted]",
		"hide\nhide==\n-----END RSA PRIVATE KEY-----":                   "[redacted]-----END RSA PRIVATE KEY-----",
		"hash *0123456789ABCDEF0123456789ABCDEF01234567 does not match": "hash [redacted] does not match",
	} {
		if got := redact.New(nil).Scrub(text); got != want {
			t.Errorf("%q became %q, not %q", text, got, want)
		}
	}
}

// A diagnosis depends on these.
func TestScrubLeavesOrdinaryMessages(t *testing.T) {
	for _, text := range []string{
		`Access denied for user 'root'@'localhost' (using password: YES)`,
		`FATAL: password authentication failed for user "app"`,
		`WRONGPASS invalid username-password pair or user is disabled.`,
		`NOAUTH Authentication required.`,
		`mysql: [Warning] Using a password on the command line interface can be insecure.`,
		`MYSQL_ROOT_PASSWORD is not set`,
		`secret "db-password" not found`,
		`cannot read the password: secret "db" not found`,
		`default_password_lifetime=90`,
		`couldn't find key password in Secret shop/orders-mysql-account-root`,
		`MountVolume.SetUp failed for volume "kube-api-access-x7k2p" : failed to fetch token: serviceaccounts "db" is forbidden`,
		`read Secret orders-token: secrets "orders-token" not found`,
		`Back-off pulling image "docker.io/library/mysql:8.0@sha256:3e743dff433e56271a172db2d36c0f1d3e743dff433e56271a172db2d36c0f1d"`,
		`Head "https://registry.example:5000/v2/db/manifests/8@sha256:3e743dff": no basic auth credentials`,
		`failed to authorize: failed to fetch anonymous token: unexpected status: 401 Unauthorized`,
		`0/3 nodes are available: 3 node(s) had untolerated taint {node-role.kubernetes.io/control-plane: }.`,
		`exceeded quota: compute, requested: limits.cpu=2, used: limits.cpu=7, limited: limits.cpu=8`,
		`Back-off restarting failed container auth in pod shop-auth-0_shop(0c5f5e4e-7d52-4f0b-9d6c-0a4f2b1c9e77)`,
		`pod shop-auth-0: ImagePullBackOff`,
		`mkdir -p /var/lib/mysql: permission denied`,
		`psql -U app -p 5432 -h db`,
		`--password-file=/etc/db/password --port 3306`,
		`mysqld: ready for connections. socket: '/run/mysqld.sock' port: 3306`,
		`User "system:serviceaccount:shop:db" cannot create resource "events"`,
		`[{"name":"rotate-password","type":"Reconfiguring"}]`,
	} {
		if got := redact.New(nil).Scrub(text); got != text {
			t.Errorf("%q became %q", text, got)
		}
	}
}

// A digest in one of them would cost every older pod a comparison, and hide a script from its reader.
func TestOurDefinitionsHoldNothingLikeACredential(t *testing.T) {
	for _, name := range must(fs.Glob(deploy.Definitions, "*.yaml")) {
		for document := range strings.SplitSeq(string(must(fs.ReadFile(deploy.Definitions, name))), "\n---\n") {
			if !strings.Contains(document, "\nkind: ComponentDefinition\n") {
				continue
			}
			cv := convert.New(nil)
			for _, digest := range record.DigestPattern.FindAllString(string(fromYAML(cv, record.KindComponentDefinition, document).Manifest), -1) {
				if strings.Contains(digest, record.OutlineMark) {
					t.Errorf("%s: %s", name, cv.FillKnown(record.Step{}, []byte(`"`+digest+`"`)))
				}
			}
		}
	}
}

func BenchmarkScrub(b *testing.B) {
	cv := convert.New(nil)
	for name, text := range map[string]string{
		"ordinary":  `Back-off restarting failed container mysql in pod orders-mysql-0_shop(0c5f5e4e-7d52-4f0b-9d6c-0a4f2b1c9e77)`,
		"lastWords": strings.Repeat("2026-01-01T00:00:00Z [ERROR] mysqld: Access denied for user 'root'@'db' (using password: YES)\n", 40),
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				cv.Scrub(text)
			}
		})
	}
}
