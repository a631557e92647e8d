package hub

import (
	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nkeys"

	"github.com/opslog/opslog/events/link"
)

// The hub is the NATS operator of its bus. Each site has an account to itself,
// and no account exports anything, so no subject leads from one to another.
const (
	systemAccount = "system"
	eventsAccount = "events"
)

func siteAccount(site string) string { return "site/" + site }

// forever dates a revocation, so that it holds whatever the clock said at the enrolment.
const forever = 1 << 40

func (id *identity) operator() natsKey { return id.derive(nkeys.PrefixByteOperator, "") }

func (id *identity) account(name string) natsKey { return id.derive(nkeys.PrefixByteAccount, name) }

func (id *identity) operatorToken() (string, error) {
	claims := jwt.NewOperatorClaims(id.operator().public)
	claims.Name, claims.SystemAccount = "opslog", id.account(systemAccount).public
	return claims.Encode(id.operator())
}

func (id *identity) accountToken(name string, revoked []string) (string, error) {
	claims := jwt.NewAccountClaims(id.account(name).public)
	if claims.Name = name; name != systemAccount {
		claims.Limits.JetStreamLimits = jwt.JetStreamLimits{DiskStorage: jwt.NoLimit, MemoryStorage: jwt.NoLimit, Streams: jwt.NoLimit, Consumer: jwt.NoLimit}
	}
	claims.Revocations = jwt.RevocationList{}
	for _, user := range revoked {
		claims.Revocations[user] = forever
	}
	return claims.Encode(id.operator())
}

// A user is a key, and the token that gives it rights in an account.
type user struct {
	public, token string
	seed          []byte
}

func (id *identity) newUser(account, name string, rights jwt.Permissions, connections ...string) (u user, err error) {
	key, err := nkeys.CreateUser()
	if err != nil {
		return u, err
	}
	// Neither can fail for a key that was just made.
	u.public, _ = key.PublicKey()
	u.seed, _ = key.Seed()
	claims := jwt.NewUserClaims(u.public)
	claims.Name, claims.Permissions = name, rights
	claims.AllowedConnectionTypes.Add(connections...)
	u.token, err = claims.Encode(id.account(account))
	return u, err
}

// siteUser can feed its mirror and answer the hub. It has no use of the JetStream API.
func (id *identity) siteUser(site string) (user, error) {
	subjects := link.Subjects(site)
	return id.newUser(siteAccount(site), site, jwt.Permissions{
		Pub: jwt.Permission{Allow: append(subjects.Replies(), subjects.Feed("*"))},
		Sub: jwt.Permission{Allow: []string{subjects.Asked(), link.FlowControl}},
	}, jwt.ConnectionTypeLeafnode)
}

// subscriberUser can listen to the events, and keep consumers of their stream.
func (id *identity) subscriberUser(name string) (user, error) {
	return id.newUser(eventsAccount, name, jwt.Permissions{
		Pub: jwt.Permission{Allow: []string{
			"$JS.API.STREAM.NAMES", "$JS.API.STREAM.INFO." + eventsStream, "$JS.API.CONSUMER.>", "$JS.ACK.>", link.FlowControl,
		}},
		Sub: jwt.Permission{Allow: []string{eventsPrefix + ">", "_INBOX.>"}},
	}, jwt.ConnectionTypeStandard)
}
