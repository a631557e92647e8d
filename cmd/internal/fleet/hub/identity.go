package hub

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nkeys"

	"github.com/opslog/opslog/events/disk"
	"github.com/opslog/opslog/events/link"
	"github.com/opslog/opslog/events/proof"
)

const (
	keysFile = "keys.json"
	// authorityLife is long because every site holds the authority, and only a new enrolment replaces it.
	authorityLife = 30 * 365 * 24 * time.Hour
)

// keys are all of a hub's secrets.
type keys struct {
	// Seed gives the NATS operator's key and every account's.
	Seed []byte `json:"seed"`
	// Authority and AuthorityKey issue the certificates of the bus.
	Authority    []byte `json:"authority"`
	AuthorityKey []byte `json:"authorityKey"`
	// Sealing signs the segments that the hub writes.
	Sealing string `json:"sealing"`
}

// identity is keys, ready for use.
type identity struct {
	seed         []byte
	authority    *x509.Certificate
	authorityKey *ecdsa.PrivateKey
	sealing      *proof.Keys
}

// create makes the folder and its keys, unless it has them.
func (f Folder) create() error {
	if err := disk.MakePrivate(string(f), busDir, sitesDir, keysFile, membersFile, appliedFile, "lock", "edit.lock"); err != nil {
		return fmt.Errorf("cannot make the data folder: %w", err)
	}
	return f.edit(func() error {
		if _, err := os.Stat(f.path(keysFile)); err == nil {
			return nil
		}
		if _, err := os.Stat(f.path(membersFile)); err == nil {
			return fmt.Errorf("%s is gone, and no site could dial a hub with new keys; restore it from a backup", f.path(keysFile))
		}
		if _, err := os.Stat(f.path("digest.key")); err == nil {
			return fmt.Errorf("%s is an engine's data folder; give the hub its own with --data", f)
		}
		made, err := newKeys()
		if err != nil {
			return err
		}
		return save(f.path(keysFile), made)
	})
}

func newKeys() (k keys, err error) {
	k.Seed = make([]byte, sha256.Size)
	_, _ = rand.Read(k.Seed) // It never fails.
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return k, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "opslog hub authority"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
		NotBefore: time.Now().Add(-24 * time.Hour), NotAfter: time.Now().Add(authorityLife),
	}
	if k.Authority, err = x509.CreateCertificate(rand.Reader, template, template, private.Public(), private); err != nil {
		return k, err
	}
	if k.AuthorityKey, err = x509.MarshalECPrivateKey(private); err != nil {
		return k, err
	}
	k.Sealing, err = proof.Rotated(nil)
	return k, err
}

func (f Folder) identity() (*identity, error) {
	k, err := load[*keys](f.path(keysFile))
	if err != nil {
		return nil, err
	}
	if k == nil {
		return nil, fmt.Errorf("%s is no hub's data folder; start opslog hub on it once, or name the right one with --data", f)
	}
	id := &identity{seed: k.Seed}
	if id.authority, err = x509.ParseCertificate(k.Authority); err == nil {
		id.authorityKey, err = x509.ParseECPrivateKey(k.AuthorityKey)
	}
	if err == nil {
		id.sealing, err = proof.ParseKeys(k.Sealing)
	}
	if err != nil || len(k.Seed) != sha256.Size {
		return nil, fmt.Errorf("%s is damaged; restore it from a backup", f.path(keysFile))
	}
	return id, nil
}

// natsKey is a key of NATS with its public half.
type natsKey struct {
	nkeys.KeyPair
	public string
}

func (id *identity) derive(prefix nkeys.PrefixByte, name string) natsKey {
	mac := hmac.New(sha256.New, id.seed)
	mac.Write(append([]byte{byte(prefix)}, name...))
	// Neither call can fail: the prefix is valid, and so is the length of the seed.
	pair, _ := nkeys.FromRawSeed(prefix, mac.Sum(nil))
	public, _ := pair.PublicKey()
	return natsKey{pair, public}
}

// certificate issues one for a server of the bus.
func (id *identity) certificate(hosts []string) (tls.Certificate, error) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "opslog hub"}, NotBefore: id.authority.NotBefore, NotAfter: id.authority.NotAfter,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, host := range append([]string{link.ServerName, "localhost", "127.0.0.1", "::1"}, hosts...) {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	issued, err := x509.CreateCertificate(rand.Reader, template, id.authority, private.Public(), id.authorityKey)
	return tls.Certificate{Certificate: [][]byte{issued}, PrivateKey: private}, err
}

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
		claims.Limits.JetStreamLimits = jwt.JetStreamLimits{
			DiskStorage: jwt.NoLimit, MemoryStorage: jwt.NoLimit, Streams: jwt.NoLimit, Consumer: jwt.NoLimit,
		}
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
