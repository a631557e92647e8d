package main

import (
	"fmt"
	"slices"
	"strings"
)

type platform struct{ os, arch string }

var (
	imagePlatforms  = []platform{{"linux", "amd64"}, {"linux", "arm64"}}
	pluginPlatforms = []platform{
		{"linux", "amd64"}, {"linux", "arm64"}, {"darwin", "amd64"}, {"darwin", "arm64"}, {"windows", "amd64"}, {"windows", "arm64"},
	}
)

func (p platform) String() string { return p.os + "/" + p.arch }

// suffix is the platform in the name of an archive.
func (p platform) suffix() string { return p.os + "-" + p.arch }

// executable returns the name of a program's file.
func (p platform) executable(program string) string {
	if p.os == "windows" {
		return program + ".exe"
	}
	return program
}

func parsePlatform(text string) (p platform, ok bool) {
	p.os, p.arch, ok = strings.Cut(text, "/")
	return p, ok
}

// pickPlatforms returns those that list names, or all. They keep the order of all, so that the list's order changes no digest.
func pickPlatforms(list string, all []platform) ([]platform, error) {
	names := strings.Fields(strings.ReplaceAll(list, ",", " "))
	if len(names) == 0 {
		return all, nil
	}
	for _, name := range names {
		if p, _ := parsePlatform(name); !slices.Contains(all, p) {
			return nil, fmt.Errorf("PLATFORMS has %q, which is not one of %v", name, all)
		}
	}
	return slices.DeleteFunc(slices.Clone(all), func(p platform) bool { return !slices.Contains(names, p.String()) }), nil
}
