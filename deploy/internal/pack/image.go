package main

import (
	"bytes"
	"cmp"
	"encoding/pem"
	"fmt"
	"io"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

// defaultRepository is the chart's default too. Nobody can publish under it.
const defaultRepository = "opslog.invalid/opslog"

// image writes an archive for each platform, since Docker's classic store holds one platform under a tag.
// A registry gets them all under one index.
func (r *release) image(platforms []platform, imageName string, push bool) error {
	tag, err := r.imageTag(imageName, push)
	if err != nil {
		return err
	}
	index := mutate.IndexMediaType(empty.Index, types.OCIImageIndex)
	for _, p := range platforms {
		image, err := r.imageFor(p)
		if err != nil {
			return err
		}
		if err := r.write("opslog-image-"+p.suffix()+".tar", func(w io.Writer) error { return tarball.Write(tag, image, w) }); err != nil {
			return err
		}
		descriptor := v1.Descriptor{Platform: &v1.Platform{OS: p.os, Architecture: p.arch}}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: descriptor})
	}
	digest, err := index.Digest()
	if err != nil {
		return err
	}
	pinned := tag.TagStr()
	if push {
		if err := remote.WriteIndex(tag, index, remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
			return fmt.Errorf("push %s: %w", tag, err)
		}
		pinned += "@" + digest.String()
		r.sayf("pushed %s@%s\nInstall it with:", tag, digest)
	} else {
		r.sayf("built %s, and pushed nothing; in a registry its digest would be %s", tag, digest)
		r.sayf("Load an archive on your nodes, as with kind load image-archive, and install it with:")
	}
	r.sayf("  helm upgrade --install opslog deploy/chart -n opslog --create-namespace --set-string image.repository=%s,image.tag=%s",
		tag.Context().Name(), pinned)
	return nil
}

// imageTag assumes no registry, so that a push goes only where the user said.
func (r *release) imageTag(imageName string, push bool) (name.Tag, error) {
	noRegistry := name.WithDefaultRegistry("")
	tag, err := name.NewTag(cmp.Or(imageName, defaultRepository), noRegistry, name.WithDefaultTag(r.tag()))
	if err != nil {
		return tag, fmt.Errorf("IMAGE: %w", err)
	}
	if namesRegistry := imageName != "" && tag.RegistryStr() != ""; push && !namesRegistry {
		return tag, fmt.Errorf("PUSH needs an IMAGE that names a registry, such as registry.example/team/opslog:%s", r.tag())
	}
	// An archive gets the name as it was parsed, which must have the tag in it.
	return name.NewTag(tag.Name(), noRegistry)
}

func (r *release) imageFor(p platform) (v1.Image, error) {
	programs, err := r.programs(p, "opslog", "opslog-agent")
	if err != nil {
		return nil, err
	}
	files := programs.under("usr/local/bin")
	files["etc/ssl/certs/ca-certificates.crt"] = file{publicRoots(), 0o644}
	files["tmp/"] = file{mode: 0o1777}
	var content bytes.Buffer
	if err := files.writeTar(&content, r.time); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content.Bytes())), nil }
	layer, err := tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	if base, err = mutate.ConfigFile(base, r.imageConfig(p)); err != nil {
		return nil, err
	}
	return mutate.Append(base, mutate.Addendum{Layer: layer, History: v1.History{Created: v1.Time{Time: r.time}, CreatedBy: "make image"}})
}

func (r *release) imageConfig(p platform) *v1.ConfigFile {
	return &v1.ConfigFile{
		OS: p.os, Architecture: p.arch, Created: v1.Time{Time: r.time}, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			Entrypoint: []string{"opslog"},
			Env:        []string{"PATH=/usr/local/bin"},
			// The kubelet can check runAsNonRoot only against a number.
			User: "65532:65532",
			Labels: map[string]string{
				"org.opencontainers.image.title":       "opslog",
				"org.opencontainers.image.description": description,
				"org.opencontainers.image.source":      "https://" + r.module,
				"org.opencontainers.image.version":     r.version,
				"org.opencontainers.image.revision":    r.commit,
				"org.opencontainers.image.created":     r.time.Format(time.RFC3339),
			},
		},
	}
}

// publicRoots returns Mozilla's roots, as go.mod pins them. PEM cannot say that one is trusted only in part, so such a one is left out.
func publicRoots() (roots []byte) {
	for root := range bundle.Roots() {
		if root.Constraint == nil {
			roots = append(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return roots
}
