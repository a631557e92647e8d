package main

import (
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

func TestEachArchiveHoldsAnImageThatAnyUserCanRun(t *testing.T) {
	r, _ := standIn(t, "v1.2.3")
	check(t, r.image(imagePlatforms, "", false))
	for _, p := range imagePlatforms {
		path := filepath.Join(r.out, "opslog-image-"+p.suffix()+".tar")
		manifest := must(tarball.LoadManifest(func() (io.ReadCloser, error) { return os.Open(path) }))(t)
		if tags := manifest[0].RepoTags; !slices.Equal(tags, []string{"opslog.invalid/opslog:v1.2.3"}) {
			t.Errorf("%s is tagged %q", p, tags)
		}
		image := must(tarball.ImageFromPath(path, nil))(t)
		check(t, validate.Image(image))
		config := must(image.ConfigFile())(t)
		run := config.Config
		got := fmt.Sprintln(config.Platform(), run.User, run.Entrypoint, run.Env, run.Labels["org.opencontainers.image.version"])
		if want := p.String() + " 65532:65532 [opslog] [PATH=/usr/local/bin] v1.2.3\n"; got != want {
			t.Errorf("got %swant %s", got, want)
		}

		files, modes := untar(t, must(must(image.Layers())(t)[0].Uncompressed())(t)), map[string]int64{}
		for name, f := range files {
			modes[name] = f.mode
		}
		if !maps.Equal(modes, map[string]int64{
			"etc/": 0o755, "etc/ssl/": 0o755, "etc/ssl/certs/": 0o755, "etc/ssl/certs/ca-certificates.crt": 0o644, "tmp/": 0o1777,
			"usr/": 0o755, "usr/local/": 0o755, "usr/local/bin/": 0o755, "usr/local/bin/opslog": 0o755, "usr/local/bin/opslog-agent": 0o755,
		}) {
			t.Errorf("%s holds %v", p, modes)
		}
		if agent := string(files["usr/local/bin/opslog-agent"].content); agent != "opslog-agent for "+p.String() {
			t.Errorf("%s holds %s", p, agent)
		}
		roots := files["etc/ssl/certs/ca-certificates.crt"].content
		if count := strings.Count(string(roots), "BEGIN CERTIFICATE"); count < 50 || !x509.NewCertPool().AppendCertsFromPEM(roots) {
			t.Errorf("%s trusts %d roots", p, count)
		}
	}
}

func TestAPushGoesOnlyToANamedRegistry(t *testing.T) {
	r, _ := standIn(t, "v1")
	for _, image := range []string{"", "opslog:1", "team/opslog"} {
		if _, err := r.imageTag(image, true); err == nil {
			t.Errorf("%q would be pushed", image)
		}
	}
	if tag := must(r.imageTag("registry.example:5000/team/opslog", true))(t); tag.String() != "registry.example:5000/team/opslog:v1" {
		t.Errorf("the tag is %s", tag)
	}
}

func TestAPushTakesDockersLoginAndPrintsTheDigest(t *testing.T) {
	var requests atomic.Int64
	store := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		requests.Add(1)
		if user, password, _ := request.BasicAuth(); user != "ann" || password != "made-up" {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		store.ServeHTTP(w, request)
	}))
	defer server.Close()
	host, docker := server.Listener.Addr().String(), t.TempDir()
	t.Setenv("HOME", docker)
	t.Setenv("DOCKER_CONFIG", docker)
	login := func(password string) {
		config := fmt.Appendf(nil, `{"auths": {%q: {"username": "ann", "password": %q}}}`, host, password)
		check(t, os.WriteFile(filepath.Join(docker, "config.json"), config, 0o600))
	}
	repository := host + "/team/opslog"

	r, unpushed := standIn(t, "v1.2.3")
	check(t, r.image(imagePlatforms, repository+":1", false))
	if requests.Load() > 0 {
		t.Fatal("the registry was asked, though no push was")
	}
	r, said := standIn(t, "v1.2.3")
	login("wrong")
	if err := r.image(imagePlatforms, repository+":1", true); err == nil || strings.Contains(said.String(), "pushed") {
		t.Fatalf("with a wrong password: %v\n%s", err, said)
	}
	login("made-up")
	check(t, r.image(imagePlatforms, repository+":1", true))

	index := must(remote.Index(must(name.NewTag(repository+":1"))(t), remote.WithAuthFromKeychain(authn.DefaultKeychain)))(t)
	check(t, validate.Index(index))
	var listed []string
	for _, manifest := range must(index.IndexManifest())(t).Manifests {
		if manifest.MediaType == types.OCIManifestSchema1 {
			listed = append(listed, manifest.Platform.String())
		}
	}
	if !slices.Equal(listed, []string{"linux/amd64", "linux/arm64"}) {
		t.Errorf("the index has OCI images for %q", listed)
	}
	digest := must(index.Digest())(t).String()
	values := "image.repository=" + repository + ",image.tag=1@" + digest
	if !strings.Contains(said.String(), values) || !strings.Contains(unpushed.String(), digest) {
		t.Errorf("the digest is %s, but it said\n%s\nand with no push\n%s", digest, said, unpushed)
	}
}
