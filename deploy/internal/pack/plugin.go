package main

import (
	"cmp"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"

	"sigs.k8s.io/yaml"
)

const (
	plugin       = "kubectl-opslog"
	pluginFolder = "plugin"
	// placeholderURL leads nowhere. krew still installs from such a manifest if it is given the archive.
	placeholderURL = "https://downloads.invalid/opslog"

	// krew links only one program of a plugin.
	caveats = `For completion through kubectl, run:
  ln -s kubectl-opslog "${KREW_ROOT:-$HOME/.krew}/bin/kubectl_complete-opslog"
On Windows, copy kubectl-opslog.exe to kubectl_complete-opslog.exe in that folder.
`
)

type object = map[string]any

// plugins writes the plugin's archives and the krew manifest that lists them.
func (r *release) plugins(platforms []platform, downloadURL string) error {
	var downloads []object
	for _, p := range platforms {
		name, err := r.pluginArchive(p)
		if err != nil {
			return err
		}
		sum, err := r.checksum(filepath.Join(pluginFolder, name))
		if err != nil {
			return err
		}
		downloads = append(downloads, object{
			"selector": object{"matchLabels": object{"os": p.os, "arch": p.arch}},
			"uri":      strings.TrimSuffix(cmp.Or(downloadURL, placeholderURL), "/") + "/" + name,
			"sha256":   sum,
			"bin":      p.executable(plugin),
		})
	}
	manifest, err := yaml.Marshal(object{
		"apiVersion": "krew.googlecontainertools.github.com/v1alpha2",
		"kind":       "Plugin",
		"metadata":   object{"name": "opslog"},
		"spec": object{
			"version":          "v" + r.semver(),
			"homepage":         "https://" + r.module,
			"shortDescription": "Run, explain and audit database operations",
			"description":      description + " that use KubeBlocks' API.\n",
			"caveats":          caveats,
			"platforms":        downloads,
		},
	})
	if err != nil {
		return err
	}
	if err := r.writeBytes(filepath.Join(pluginFolder, "opslog.yaml"), manifest); err != nil {
		return err
	}
	if downloadURL == "" {
		r.sayf("That krew manifest has no real address. Before you publish it, set DOWNLOAD_URL to where the archives will be.")
	}
	return r.writeChecksums(pluginFolder)
}

func (r *release) pluginArchive(p platform) (name string, err error) {
	files, err := r.withNotices(p, plugin)
	if err != nil {
		return "", err
	}
	extension := ".tar.gz"
	if p.os == "windows" {
		extension = ".zip"
	}
	name = plugin + "-" + r.tag() + "-" + p.suffix() + extension
	return name, r.writeArchive(filepath.Join(pluginFolder, name), files)
}

func checkDownloadURL(address string) error {
	if address == "" {
		return nil
	}
	if u, err := url.Parse(address); err == nil {
		isWeb := u.Scheme == "https" || u.Scheme == "http"
		isFolder := u.Host != "" && !strings.ContainsAny(address, "?#")
		if isWeb && isFolder {
			return nil
		}
	}
	return fmt.Errorf("DOWNLOAD_URL %q is not the address of a folder, such as https://downloads.example/opslog/v1.0.0", address)
}
