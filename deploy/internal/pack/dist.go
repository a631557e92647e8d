package main

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

// dist writes the chart's package, an archive of everything for one platform, and the plugin for many.
func (r *release) dist(full platform, plugins []platform, downloadURL string) error {
	if err := checkDownloadURL(downloadURL); err != nil {
		return err
	}
	chart, err := r.chart()
	if err != nil {
		return err
	}
	if err := r.writeArchive("opslog-"+r.semver()+".tgz", chart.under("opslog")); err != nil {
		return err
	}
	if err := r.fullArchive(full, chart); err != nil {
		return err
	}
	if err := r.writeChecksums("."); err != nil {
		return err
	}
	return r.plugins(plugins, downloadURL)
}

// chart returns the chart's files, with the release's versions.
func (r *release) chart() (tree, error) {
	files, err := r.sources("deploy/chart", ".")
	if err != nil {
		return nil, err
	}
	about := map[string]any{}
	if err := yaml.Unmarshal(files["Chart.yaml"].content, &about); err != nil {
		return nil, fmt.Errorf("read Chart.yaml: %w", err)
	}
	about["version"], about["appVersion"] = r.semver(), r.tag()
	stamped, err := yaml.Marshal(about)
	files["Chart.yaml"] = file{stamped, 0o644}
	return files, err
}

func (r *release) fullArchive(p platform, chart tree) error {
	files, err := r.withNotices(p, "opslog", "opslog-agent", "opslog-sandbox", "kubectl-opslog")
	if err != nil {
		return err
	}
	sources, err := r.sources(".", "docs", "deploy/admission", "deploy/crds", "deploy/definitions", "deploy/examples")
	if err != nil {
		return err
	}
	maps.Copy(files, sources)
	maps.Copy(files, chart.under("deploy/chart"))
	folder := "opslog-" + r.version + "-" + p.suffix()
	return r.writeArchive(folder+".tar.gz", files.under(folder))
}

// withNotices returns programs, with the README and any licence.
func (r *release) withNotices(p platform, programs ...string) (tree, error) {
	files, err := r.programs(p, programs...)
	if err != nil {
		return nil, err
	}
	for _, name := range []string{"README.md", "LICENSE"} {
		notice, err := r.sources(".", name)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		maps.Copy(files, notice)
	}
	return files, nil
}

func (r *release) writeArchive(name string, files tree) error {
	return r.write(name, func(w io.Writer) error {
		if strings.HasSuffix(name, ".zip") {
			return files.writeZip(w, r.time)
		}
		return files.writeTarGz(w, r.time)
	})
}

// writeChecksums covers every archive in a folder of the output, so that runs for several platforms add up.
func (r *release) writeChecksums(folder string) error {
	entries, err := os.ReadDir(filepath.Join(r.out, folder))
	if err != nil {
		return err
	}
	var lines []byte
	for _, entry := range entries {
		if !slices.Contains([]string{".gz", ".tgz", ".zip"}, filepath.Ext(entry.Name())) {
			continue
		}
		sum, err := r.checksum(filepath.Join(folder, entry.Name()))
		if err != nil {
			return err
		}
		lines = fmt.Appendf(lines, "%s  %s\n", sum, entry.Name())
	}
	return r.writeBytes(filepath.Join(folder, "SHA256SUMS"), lines)
}

func (r *release) checksum(name string) (string, error) {
	content, err := os.ReadFile(filepath.Join(r.out, name))
	return fmt.Sprintf("%x", sha256.Sum256(content)), err
}

func (r *release) writeBytes(name string, content []byte) error {
	return r.write(name, func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	})
}
