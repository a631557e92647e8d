// Package deploy embeds the manifests that opslog ships. It is not a supported API.
package deploy

import (
	"embed"
	"io/fs"
)

//go:generate go run sigs.k8s.io/controller-tools/cmd/controller-gen@v0.23.0 crd:maxDescLen=0 paths=../apis/... output:crd:dir=crds
//go:generate go run ./internal/storedcrds crds
//go:generate go run ./internal/openschema crds
//go:generate go run ./internal/chartfiles

//go:embed crds/*.yaml definitions/*.yaml examples/*.yaml
var manifests embed.FS

// Each of these holds YAML files at its root. A file may hold several documents.
var (
	// CRDs has one CustomResourceDefinition in each file.
	CRDs = folder("crds")
	// Definitions has the definitions and versions of one database in each file.
	Definitions = folder("definitions")
	// Examples has one Cluster in each file, with what it refers to. None names a namespace.
	Examples = folder("examples")
)

func folder(name string) fs.FS {
	sub, err := fs.Sub(manifests, name)
	if err != nil {
		panic(err)
	}
	return sub
}
