package realnode

import (
	"archive/tar"
	"bytes"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// The node takes every public image from the mirror. The private registry holds the same images behind a password.
const (
	mirrorAddress, privateAddress = hostIP + ":5000", hostIP + ":5001"
	privateRegistry               = "private.example"
	registryUser, registryPass    = "reader", "let-me-pull"
	ownRepository                 = "team/opslog"
)

func (n *node) startRegistries() {
	images := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	n.serve(mirrorAddress, images).Start()
	n.serve(privateAddress, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != registryUser || password != registryPass {
			w.Header().Set("WWW-Authenticate", `Basic realm="private"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		images.ServeHTTP(w, r)
	})).Start()

	own, err := tarball.ImageFromPath(os.Getenv("OPSLOG_IMAGE"), nil)
	n.Must(err)
	n.push(ownRepository+":1", own)
	n.standIn("library/pause:1", n.busyBox())
}

// serve returns a server that has yet to be started.
func (n *node) serve(address string, handler http.Handler) *httptest.Server {
	listener, err := new(net.ListenConfig).Listen(n.T.Context(), "tcp", address)
	n.Must(err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler}}
	n.T.Cleanup(server.Close)
	return server
}

func (n *node) push(repositoryAndTag string, image v1.Image) {
	ref, err := name.ParseReference(mirrorAddress+"/"+repositoryAndTag, name.Insecure)
	n.Must(err)
	n.Must(remote.Write(ref, image))
}

// standIn publishes packaged programs under the name of an image that cannot be had.
func (n *node) standIn(repositoryAndTag string, layers ...v1.Layer) {
	config := v1.Config{
		Env: []string{"PATH=/usr/local/bin:/usr/bin:/bin:" + strings.Join([]string{installed.mysql, installed.mongod, installed.mongoShell}, ":")},
		// Only the pause image and the proxy run this.
		Entrypoint: []string{"sh", "-c", "trap exit TERM; sleep 99999999 & wait"},
	}
	image, err := mutate.ConfigFile(mutate.MediaType(empty.Image, types.OCIManifestSchema1), &v1.ConfigFile{
		OS: "linux", Architecture: "amd64", Config: config, RootFS: v1.RootFS{Type: "layers"},
	})
	n.Must(err)
	image, err = mutate.AppendLayers(mutate.ConfigMediaType(image, types.OCIConfigJSON), layers...)
	n.Must(err)
	n.push(repositoryAndTag, image)
}

// layer holds the files, each from its source, and the libraries that they load. It is not compressed, since emulation is slow.
func (n *node) layer(sources map[string]string, linksToBusyBox ...string) v1.Layer {
	for _, source := range slices.Collect(maps.Values(sources)) {
		loaded, _ := shell("", `ldd "$1"`, source) // It fails for a static program.
		for _, library := range regexp.MustCompile(`(/\S+) \(0x`).FindAllStringSubmatch(loaded, -1) {
			sources[filepath.Clean(library[1])] = library[1]
		}
	}
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	n.Must(w.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: "tmp", Mode: 0o1777}))
	for _, path := range slices.Sorted(maps.Keys(sources)) {
		content, err := os.ReadFile(sources[path])
		n.Must(err)
		n.Must(w.WriteHeader(&tar.Header{Name: path[1:], Mode: 0o755, Size: int64(len(content))}))
		_, err = w.Write(content)
		n.Must(err)
	}
	for _, applet := range linksToBusyBox {
		n.Must(w.WriteHeader(&tar.Header{Typeflag: tar.TypeLink, Name: "bin/" + applet, Linkname: "bin/busybox", Mode: 0o755}))
	}
	n.Must(w.Close())
	return static.NewLayer(archive.Bytes(), types.OCIUncompressedLayer)
}

// busyBox is Debian's, which prefers its applets to the programs on its PATH.
func (n *node) busyBox() v1.Layer {
	const applets = "sh awk basename cat cp cut date dirname env find grep head id ln ls mkdir mv rm sed sleep tail tee touch tr wc xargs"
	return n.layer(map[string]string{"/bin/busybox": filepath.Join(installed.guest, "bin/busybox")}, strings.Fields(applets)...)
}

func (n *node) bash() v1.Layer { return n.layer(map[string]string{"/bin/bash": "/bin/bash"}) }

func (n *node) etcdPrograms() v1.Layer {
	return n.layer(map[string]string{
		"/usr/local/bin/etcd": filepath.Join(installed.etcd, "etcd"), "/usr/local/bin/etcdctl": filepath.Join(installed.etcd, "etcdctl"),
	})
}

// inPlace is a layer of files that keep their paths, since packaged programs have those built in.
func (n *node) inPlace(paths ...string) v1.Layer {
	sources := map[string]string{}
	for _, path := range paths {
		sources[filepath.Clean(path)] = path
	}
	return n.layer(sources)
}

func (n *node) publishEtcd() {
	n.standIn("library/busybox:1.37.0-musl", n.busyBox())
	n.standIn("etcd-development/etcd:v3.5.21", n.etcdPrograms())
}

func (n *node) publishMySQL() {
	bin := installed.mysql
	n.standIn("library/mysql:8.0.43", n.busyBox(), n.bash(),
		n.inPlace(bin+"/mysqld", bin+"/mysql", bin+"/../lib/plugin/mysql_clone.so", "/usr/bin/cksum", "/usr/bin/sync"))
}

func (n *node) publishMongoDB() {
	n.standIn("library/mongo:7.0.22", n.busyBox(), n.bash(), n.inPlace(installed.mongod+"/mongod", installed.mongoShell+"/mongo"))
}
