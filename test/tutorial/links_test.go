package tutorial

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

const index = "docs/README.md"

var (
	codeBlock     = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	link          = regexp.MustCompile(`\]\(([^)]+)\)`)
	heading       = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
)

// readManual returns the text of each page by its path, less its code blocks.
func readManual(t *testing.T, root fs.FS) map[string]string {
	t.Helper()
	names := []string{"README.md", "CHANGELOG.md"}
	err := fs.WalkDir(root, "docs", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && path.Ext(name) == ".md" {
			names = append(names, name)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	pages := map[string]string{}
	for _, name := range names {
		text, err := fs.ReadFile(root, name)
		if err != nil {
			t.Fatal(err)
		}
		pages[name] = codeBlock.ReplaceAllString(string(text), "")
	}
	return pages
}

// hasAnchor reports whether GitHub gives a heading of the page this anchor.
func hasAnchor(page, anchor string) bool {
	return slices.ContainsFunc(heading.FindAllStringSubmatch(page, -1), func(match []string) bool {
		return strings.ReplaceAll(notInAnAnchor.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-") == anchor
	})
}

// brokenLinks returns a line for each relative link that leads nowhere, and for each page that the index lacks.
func brokenLinks(t *testing.T, root fs.FS) (broken []string) {
	pages := readManual(t, root)
	indexed := map[string]bool{index: true}
	for name, text := range pages {
		for _, match := range link.FindAllStringSubmatch(text, -1) {
			if strings.Contains(match[1], "://") {
				continue
			}
			file, anchor, _ := strings.Cut(match[1], "#")
			target := name
			if file != "" {
				target = path.Join(path.Dir(name), file)
			}
			if name == index {
				indexed[target] = true
			}
			if _, err := fs.Stat(root, target); err != nil {
				broken = append(broken, fmt.Sprintf("%s links to %s, which does not exist", name, target))
			} else if anchor != "" && !hasAnchor(pages[target], anchor) {
				broken = append(broken, fmt.Sprintf("%s links to #%s, which %s lacks", name, anchor, target))
			}
		}
	}
	for name := range pages {
		if strings.HasPrefix(name, "docs/") && !indexed[name] {
			broken = append(broken, fmt.Sprintf("%s is not in %s", name, index))
		}
	}
	slices.Sort(broken)
	return broken
}

func TestLinks(t *testing.T) {
	for _, line := range brokenLinks(t, os.DirFS(checkout)) {
		t.Error(line)
	}
}

func TestBrokenLinksAreFound(t *testing.T) {
	got := brokenLinks(t, fstest.MapFS{
		"README.md":        {Data: []byte("[a](docs/guides/a.md#run-why) [b](docs/b.md) [c](https://example.com)")},
		"CHANGELOG.md":     {Data: []byte("[a](docs/guides/a.md#comment)")},
		index:              {Data: []byte("[a](guides/a.md)")},
		"docs/guides/a.md": {Data: []byte("## Run `why`\n[up](#run-why)\n```sh\n# comment\n```")},
		"docs/unlisted.md": {},
	})
	want := []string{
		"CHANGELOG.md links to #comment, which docs/guides/a.md lacks",
		"README.md links to docs/b.md, which does not exist",
		"docs/unlisted.md is not in docs/README.md",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
