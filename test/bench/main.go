// Command bench measures opslog against a bare client and against KubeBlocks,
// and measures how its costs grow. docs/reference/performance.md gives the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

var (
	program  = flag.String("opslog", "bin/opslog", "the opslog to measure")
	rounds   = flag.Int("rounds", 15, "samples of each single op")
	bursts   = flag.Int("bursts", 3, "samples of many ops at once")
	together = flag.Int("together", 50, "ops in a burst")
	clusters = flag.Int("clusters", 100, "size of the smaller fleet")
	records  = flag.Int("records", 100_000, "length of the shorter log")
	profile  = flag.String("profile", "", "write the CPU profile of the last engine to this file")
)

var suites = map[string]func(context.Context) error{
	"ops":     compareOps,
	"fleet":   growFleet,
	"history": growHistory,
	"floor":   runFloor,
}

func main() {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := runSuites(ctx, flag.Args())
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func runSuites(ctx context.Context, names []string) error {
	if len(names) == 0 {
		return errors.New("name one or more of ops, fleet and history")
	}
	for _, name := range names {
		suite := suites[name]
		if suite == nil {
			return fmt.Errorf("there is no suite %q", name)
		}
		if err := suite(ctx); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func progress(format string, args ...any) {
	fmt.Fprintf(os.Stderr, time.Now().Format(time.TimeOnly)+" "+format+"\n", args...)
}
