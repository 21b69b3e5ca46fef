// Command secondhand is the CLI and the embedded server.
package main

import (
	"context"
	"os"
	"time"
	_ "time/tzdata"

	"github.com/secondhand-scheduler/secondhand/pkg/cli"
)

func main() {
	os.Exit(cli.Run(context.Background(), os.Args[1:], cli.Env{
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, Getenv: os.Getenv, Zone: time.Local,
	}))
}
