// Command pack makes what a release ships. It runs in the root of the checkout, for make image and make dist.
//
// What it writes depends on the source, the version and the Go toolchain, and not on the folder, the clock or the umask.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
)

func main() {
	log.SetFlags(0)
	if err := run(os.Args[1:]); err != nil {
		log.Fatal("pack: ", err)
	}
}

func run(args []string) error {
	flags := flag.NewFlagSet("pack", flag.ContinueOnError)
	version := flags.String("version", "dev", "the release's name")
	out := flags.String("out", "dist", "the folder to write to")
	picked := flags.String("platforms", "", "OS/ARCH of each image or plugin, separated by commas or spaces (default all)")
	image := flags.String("image", "", "image: its name (default "+defaultRepository+":VERSION)")
	push := flags.Bool("push", false, "image: push it to the registry in its name")
	target := flags.String("target", "", "dist: OS/ARCH of the archive with every program")
	downloadURL := flags.String("download-url", "", "dist: where the plugin's archives will be served")
	if err := flags.Parse(args); err != nil {
		return err
	}
	r, err := newRelease(".", *version, *out)
	if err != nil {
		return err
	}
	switch flags.Arg(0) {
	case "image":
		platforms, err := pickPlatforms(*picked, imagePlatforms)
		if err != nil {
			return err
		}
		return r.image(platforms, *image, *push)
	case "dist":
		platforms, err := pickPlatforms(*picked, pluginPlatforms)
		if err != nil {
			return err
		}
		full, ok := parsePlatform(*target)
		if !ok {
			return fmt.Errorf("-target %q is not OS/ARCH", *target)
		}
		return r.dist(full, platforms, *downloadURL)
	}
	return errors.New("usage: pack [FLAGS] image | dist")
}
