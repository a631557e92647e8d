// Command opslog runs, explains and audits operations on database clusters.
// Under the name kubectl-opslog it is a kubectl plugin too.
package main

import (
	"github.com/opslog/opslog/cmd/internal/cli"
	"github.com/opslog/opslog/cmd/internal/cli/serve"
)

func main() { cli.Main(cli.Root(serve.Commands(), serve.VerifyFolder)) }
