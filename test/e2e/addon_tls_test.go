package e2e

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/test/sandbox/node"
)

// handshake connects two holders of a certificate Secret. Each verifies the other.
func (e tenant) handshake(client, server map[string]string, host string) error {
	config := func(files map[string]string) *tls.Config {
		pair, err := tls.X509KeyPair([]byte(files["cert.pem"]), []byte(files["key.pem"]))
		e.Must(err)
		trusted := x509.NewCertPool()
		trusted.AppendCertsFromPEM([]byte(files["ca.pem"]))
		return &tls.Config{
			Certificates: []tls.Certificate{pair}, RootCAs: trusted, ClientCAs: trusted,
			ClientAuth: tls.RequireAndVerifyClientCert, ServerName: host,
		}
	}
	listener, err := tls.Listen("tcp", "127.0.0.1:0", config(server))
	e.Must(err)
	defer listener.Close()
	served := make(chan error, 1)
	go func() {
		conn, err := listener.Accept()
		if err == nil {
			defer conn.Close()
			err = conn.(*tls.Conn).Handshake()
		}
		served <- err
	}()
	conn, err := net.Dial("tcp", listener.Addr().String())
	e.Must(err)
	defer conn.Close()
	return errors.Join(tls.Client(conn, config(client)).Handshake(), <-served)
}

// mountsTLS names the containers of the first pod that have the certificate.
func (e tenant) mountsTLS() (containers []string) {
	spec := e.Pods(kvShop)[0].Spec
	for _, c := range slices.Concat(spec.InitContainers, spec.Containers) {
		if slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == "tls" && m.MountPath == "/etc/tls" }) {
			containers = append(containers, c.Name)
		}
	}
	return containers
}

func issuedCertificate(e tenant) {
	const on, name = "tls: true, issuer: {name: KubeBlocks}", "shop-kv-tls-certs"
	e.put("")
	e.AwaitRunning(kvShop)
	e.rolls(func() { e.put(on) })
	equal(e.T, "containers with the certificate", e.mountsTLS(), []string{"kv", "metrics", "kbagent"})
	volumes := e.Pods(kvShop)[0].Spec.Volumes
	volume := volumes[slices.IndexFunc(volumes, func(v corev1.Volume) bool { return v.Name == "tls" })].Secret
	equal(e.T, "the volume", *volume, corev1.SecretVolumeSource{SecretName: name, DefaultMode: new(int32(0o600)), Optional: new(false)})
	files, namespace := e.secret(name), "."+e.Namespace+".svc"
	equal(e.T, "the files", names(files), []string{"ca.pem", "cert.pem", "key.pem"})
	for _, host := range []string{
		"localhost", "127.0.0.1", "::1", "shop-kv-7.shop-kv-headless" + namespace + ".cluster.local", "shop-kv-0.shop-kv-headless" + namespace,
		"shop-kv", "shop-kv-client" + namespace + ".cluster.local",
	} {
		equal(e.T, "a handshake with "+host, e.handshake(files, files, host), nil)
	}
	equal(e.T, "whether it passes for another namespace", e.handshake(files, files, "shop-kv.other.svc") == nil, false)

	e.Kubectl("delete", "secret", name)
	e.awaitWhy("trust no other certificate")
	equal(e.T, "the lost Secret", e.secret(name), nil)
	e.put(on + ", stop: true")
	e.AwaitPhase(kvShop, "Stopped")
	e.put(on)
	e.AwaitRunning(kvShop)
	equal(e.T, "whether the old authority is trusted", e.handshake(files, e.secret(name), "localhost") == nil, false)

	e.rolls(func() { e.put("") })
	equal(e.T, "containers with the certificate", e.mountsTLS(), nil)
	e.Eventually("the Secret to go", func() error { return unless(e.secret(name) == nil, "it is there") })
	e.rolls(func() { e.put(on) })
}

func sharedAuthority(e tenant) {
	const on = "tls: true, issuer: {name: KubeBlocks}"
	e.putSharding("tls: {shared: true}")
	e.putCluster(e.shards(2, on))
	e.awaitShards(2)
	e.putCluster(e.shards(3, on))
	shards := e.awaitShards(3)
	for _, server := range shards {
		files, host := e.secret(server+"-tls-certs"), server+"-0."+server+"-headless."+e.Namespace+".svc.cluster.local"
		equal(e.T, "the files", names(files), []string{"ca.pem", "cert.pem", "key.pem"})
		for _, client := range []string{shards[0] + "-tls-certs", shards[2] + "-tls-certs", "shop-kv-tls"} {
			equal(e.T, "a handshake of "+client+" with "+host, e.handshake(e.secret(client), files, host), nil)
		}
	}
	e.deleteLeavesNothing("")
}

// usersCertificate began 90 days before it ends.
func (e tenant) usersCertificate(end time.Time) map[string]string {
	public, key, err := ed25519.GenerateKey(rand.Reader)
	e.Must(err)
	template := &x509.Certificate{DNSNames: []string{"db.example"}, NotBefore: end.AddDate(0, 0, -90), NotAfter: end}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, key)
	e.Must(err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	e.Must(err)
	text := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}))
	return map[string]string{"a": text, "c": text, "k": string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}))}
}

func providedCertificate(e tenant) {
	const name = "shop-kv-tls-certs"
	copied := func(source map[string]string) {
		e.T.Helper()
		files := e.secret(name)
		equal(e.T, "the copy", files, map[string]string{"ca.pem": source["a"], "cert.pem": source["c"], "key.pem": source["k"]})
		equal(e.T, "a handshake", e.handshake(files, files, "db.example"), nil)
	}
	const provided = "tls: true, issuer: {name: UserProvided, secretRef: {name: mine, ca: a, cert: c, key: k}}"
	e.put(provided)
	e.awaitWhy("the Secret named mine does not exist")
	ending, renewed := e.usersCertificate(time.Now().AddDate(0, 0, 5)), e.usersCertificate(time.Now().AddDate(0, 0, 80))
	e.putSecret("mine", map[string]string{"a": ending["a"], "c": ending["c"]})
	e.awaitWhy(`"k" is missing or empty`)
	equal(e.T, "pods", len(e.Pods(kvShop)), 0)
	e.putSecret("mine", ending)
	e.AwaitRunning(kvShop)
	e.awaitWhy("the certificate is valid only until", "has no newer one")

	e.putSecret("mine", map[string]string{"a": renewed["a"], "c": renewed["c"], "k": ending["k"]})
	e.awaitWhy("are not a pair")
	copied(ending)
	e.rolls(func() { e.putSecret("mine", renewed) })
	copied(renewed)
	e.awaitNoWait()

	early := e.usersCertificate(time.Now().AddDate(0, 0, 85))
	e.putSecret("mine", early)
	e.rolls(func() { e.reconcile("1") })
	copied(early)

	// An edit has the Secret read again, which rolls nothing if it is the same.
	pods, read := e.PodUIDs(kvShop), e.Kubectl("get", "secret", name, "-o", "jsonpath={.metadata.resourceVersion}")
	e.reconcile("2")
	e.Eventually("the Secret to be read", func() error {
		return unless(e.Kubectl("get", "secret", name, "-o", "jsonpath={.metadata.resourceVersion}") != read, "it is not")
	})
	e.awaitNoWait()
	equal(e.T, "the pods", e.PodUIDs(kvShop), pods)

	e.put(provided + ", stop: true")
	e.AwaitPhase(kvShop, "Stopped")
	e.putSecret("mine", renewed)
	mark := e.Node.Mark()
	e.put(provided)
	e.AwaitRunning(kvShop)
	copied(renewed)
	equal(e.T, "pods made since the stop", len(e.Journal(mark).Where(func(entry node.Entry) bool { return entry.Kind == node.PodCreated })), 2)

	e.rolls(func() { e.put("tls: true, issuer: {name: KubeBlocks}") })
	equal(e.T, "a handshake", e.handshake(e.secret(name), e.secret(name), "localhost"), nil)
	e.deleteLeavesNothing("secret/mine")
}
